package kerberos

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/kdctest"
)

func TestTicketCachesAreFoundWhereKinitLeavesThem(t *testing.T) {
	kdc := startKDC(t, kdctest.Realm, "HTTP/localhost", "alice", "bob")
	url := serveWeb(t, loadFrom(kdc, "HTTP/localhost"), "alice@"+kdctest.Realm)
	plain := string(must(os.ReadFile(kdc.Conf)))
	kinit := func(user string, more ...string) {
		must(kdc.Command("kinit", append(more, "-k", "-t", kdc.Keytab(user), user)...).Output())
	}
	works := func() error { return get(UserTransport(kdc.Conf, http.DefaultTransport), url) }
	for _, c := range []struct{ variable, setting string }{
		{variable: "$DIR/plain"},
		{variable: "DIR:$DIR/collection"},
		{variable: "DIR::$DIR/tktone"},
		{variable: "FILE:$DIR/file", setting: "KEYRING:persistent:%{uid}"},
		{setting: "FILE:%{TEMP}/cache_%{uid}_%{euid}_%{USERID}_%{username}%{null}"},
		{setting: "DIR:$DIR/%{uid}"},
	} {
		dir := t.TempDir()
		t.Run(c.variable+c.setting, func(t *testing.T) {
			t.Setenv("TMPDIR", dir)
			t.Setenv("KRB5CCNAME", strings.ReplaceAll(c.variable, "$DIR", dir))
			if c.variable == "" {
				must(0, os.Unsetenv("KRB5CCNAME"))
			}
			write(kdc.Conf, plain)
			if c.setting != "" {
				setting := strings.ReplaceAll(c.setting, "$DIR", dir)
				write(kdc.Conf, plain+"[libdefaults]\ndefault_ccache_name = "+setting+"\n")
			}
			wantError(t, works(), "there is no ticket cache")
			if !strings.HasPrefix(c.variable, "DIR::") { // where kinit takes no second user
				kinit("bob")
				wantError(t, works(), "401")
			}
			kinit("alice") // in a collection, this makes a second cache and chooses it
			wantError(t, works(), "")
		})
	}

	write(kdc.Conf, plain)
	t.Setenv("KRB5CCNAME", t.TempDir()+"/cache")
	kinit("alice", "-l", "1s")
	await(t, "the ticket's end", func() bool {
		_, err := fromTicketCache(kdc.Conf)
		return err != nil
	})
	wantError(t, works(), "the ticket of alice@LAB.TEST expired at")
	kinit("alice")
	must(kdc.Command("kvno", "HTTP/localhost").Output())
	kdc.Stop()
	wantError(t, works(), "") // with the service's ticket from the cache
}

func TestACacheThatCannotBeReadIsNamedWhenATicketIsWanted(t *testing.T) {
	dir := t.TempDir()
	secured := serveWeb(t, sharedRealm.server, "alice@R")
	open := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer open.Close()
	write(dir+"/astray/primary", "tkt/../../other\n")
	for _, c := range []struct{ variable, setting, fault string }{
		{variable: "KCM:", fault: "KCM: cannot be read"},
		{setting: "default_ccache_name = KEYRING:persistent:%{uid}", fault: "export KRB5CCNAME=FILE:"},
		{setting: "default_ccache_name = %{LIBDIR}/x", fault: "%{LIBDIR} in default_ccache_name"},
		{setting: "broken", fault: "krb5.conf:2: "},
		{variable: "DIR:" + dir + "/astray", fault: "does not name a ticket cache"},
		{variable: write(dir+"/empty", ""), fault: "it is empty; run kinit"},
		{variable: write(dir+"/text", "words"), fault: "format; run kinit"},
		{variable: write(dir+"/short", "\x05\x04\x00"), fault: "malformed; run kinit"},
	} {
		t.Setenv("KRB5CCNAME", c.variable)
		transport := UserTransport(write(dir+"/krb5.conf", "[libdefaults]\n"+c.setting), http.DefaultTransport)
		wantError(t, get(transport, open.URL), "")
		err := get(transport, secured)
		wantError(t, err, c.fault)
		if !errors.Is(err, ErrNoTicket) {
			t.Errorf("%v is not ErrNoTicket", err)
		}
	}
}
