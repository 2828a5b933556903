package auth

import (
	"net/netip"
)

// AdmitFrom is [Policy.Admit] for a client that has authenticated, at a TCP peer's address.
func (p *Policy) AdmitFrom(effective, actor, address string) (User, error) {
	from, _ := netip.ParseAddrPort(address) // one that cannot be read matches no host
	name, realName, err := p.Admit(effective, actor, from.Addr().Unmap())
	return User{Name: name, Real: realName, Authenticated: err == nil}, err
}
