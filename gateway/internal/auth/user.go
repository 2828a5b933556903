package auth

import "strings"

// A User is who a call is made for, and who acts for them if that is someone else.
type User struct {
	Name string
	Real string
	// Authenticated marks a client who has shown a ticket or a token.
	Authenticated bool
}

// Short is the name as an RM records it under the default rule: without a principal's host and realm.
func (u User) Short() string {
	if i := strings.IndexAny(u.Name, "/@"); i > 0 {
		return u.Name[:i]
	}
	return u.Name
}
