package hadoop

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/yarngate/yarngate/internal/kdctest"
)

// Principals are those that Kerberized servers log in as. 127.0.0.1 is "localhost" to Java.
var Principals = []string{"rm/localhost", "nm/localhost", "nn/localhost", "HTTP/localhost"}

// secure has what every JVM in a realm needs in core-site.xml. It is empty with no KDC.
func secure(kdc *kdctest.KDC) Settings {
	if kdc == nil {
		return Settings{}
	}
	return Settings{"hadoop.security.authentication": "kerberos"}
}

// secureServer takes every protection, and lets the gateway act for all but the user "outsider".
func secureServer(kdc *kdctest.KDC) Settings {
	settings := secure(kdc)
	if kdc == nil {
		return settings
	}
	for prefix, name := range map[string]string{"yarn.resourcemanager.": "rm", "yarn.nodemanager.": "nm"} {
		settings[prefix+"principal"] = name + "/localhost@" + kdctest.Realm
		settings[prefix+"keytab"] = kdc.Keytab(name + "/localhost")
	}
	for _, prefix := range []string{"dfs.namenode.", "dfs.datanode."} {
		settings[prefix+"kerberos.principal"] = "nn/localhost@" + kdctest.Realm
		settings[prefix+"keytab.file"] = kdc.Keytab("nn/localhost")
	}
	for _, prefix := range []string{"hadoop.http.authentication.", "dfs.web.authentication."} {
		settings[prefix+"kerberos.principal"] = "HTTP/localhost@" + kdctest.Realm
		settings[prefix+"kerberos.keytab"] = kdc.Keytab("HTTP/localhost")
	}
	settings["hadoop.rpc.protection"] = "privacy,integrity,authentication"
	settings["dfs.data.transfer.protection"] = "privacy"
	settings["hadoop.proxyuser.rm.hosts"] = "127.0.0.1"
	settings["hadoop.proxyuser.rm.users"] = "alice,bob,carol,oozie"
	settings["dfs.block.access.token.enable"] = "true"
	settings["ignore.secure.ports.for.testing"] = "true"
	return settings
}

// SPNEGO makes a server's web server want tickets.
var SPNEGO = Settings{
	"hadoop.http.authentication.type": "kerberos",
	"hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
}

// joinRealm gives the JVMs whose settings are in dir the realm's krb5.conf.
func joinRealm(dir string, kdc *kdctest.KDC) error {
	if kdc == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(dir, 0o750), os.Symlink(kdc.Conf, filepath.Join(dir, "krb5.conf")))
}

func realmOptions(dir string) []string {
	if _, err := os.Stat(filepath.Join(dir, "krb5.conf")); err != nil {
		return nil
	}
	return []string{
		"-Djava.security.krb5.conf=" + filepath.Join(dir, "krb5.conf"),
		"--add-opens=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
	}
}
