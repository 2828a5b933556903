package files

import (
	"github.com/colinmarc/hdfs/v2"

	"github.com/yarngate/yarngate/internal/kerberos"
)

// Kerberos is how the gateway logs in to HDFS.
type Kerberos struct {
	Identity     *kerberos.Identity // nil if it has none
	OwnName      string
	NameNode     kerberos.Principal // zero if NameNodes take no ticket
	DataTransfer string
}

// logIn adds Kerberos to the library's options. The library authenticates with the Kerberos client's tickets, but
// takes the effective user from the client's name. So a copy of the gateway's client under another name acts for
// that user.
func (k Kerberos) logIn(options *hdfs.ClientOptions) {
	if k.NameNode.Service == "" {
		return
	}
	client := *k.Identity.Client()
	if options.User != k.OwnName {
		client.Credentials = new(*client.Credentials)
		client.Credentials.SetUserName(options.User)
	}
	options.KerberosClient = &client
	options.KerberosServicePrincipleName = k.NameNode.Service + "/" + k.NameNode.Host
	options.DataTransferProtection = k.DataTransfer
}
