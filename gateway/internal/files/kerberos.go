package files

import (
	"context"
	"errors"
	"fmt"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
	"github.com/yarngate/yarngate/internal/wire"
)

// Kerberos is how the gateway logs in to HDFS.
type Kerberos struct {
	Identity     *kerberos.Identity // nil if it has none
	OwnName      string
	NameNode     kerberos.Principal // zero if NameNodes take no ticket
	DataTransfer string
}

// logIn adds to the library's options. That cannot act for another user, so it is given a token of theirs, which release cancels.
func (k Kerberos) logIn(ctx context.Context, options *hdfs.ClientOptions) (release func(), err error) {
	if k.NameNode.Service == "" {
		return func() {}, nil
	}
	if options.DataTransferProtection = k.DataTransfer; options.User == k.OwnName {
		options.KerberosClient, options.KerberosServicePrincipleName = k.Identity.Client(), k.NameNode.Service+"/"+k.NameNode.Host
		return func() {}, nil
	}
	peer := hrpc.Peer{Dialect: hrpc.IPC9, Protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol", User: options.User}
	for _, address := range options.Addresses {
		var client *hrpc.Client
		if client, err = k.Identity.Login(ctx, k.NameNode, address, hrpc.AnyProtection).Dial(ctx, address, peer); err != nil {
			continue
		}
		var reply []byte
		if reply, err = client.Call(ctx, "getDelegationToken", wire.AppendBytes(nil, 1, "")); err == nil {
			token := wire.Message(reply, 1)
			options.Token = &hdfs.Token{Identifier: wire.Bytes(token, 1), Password: wire.Bytes(token, 2), Kind: string(wire.Bytes(token, 3))}
			return func() {
				_, _ = client.Call(ctx, "cancelDelegationToken", reply) // it has never left this process, and expires by itself
				client.Close()
			}, nil
		}
		client.Close()
		if thrown, ok := errors.AsType[*hrpc.Error](err); ok && !passing(thrown.Class) {
			return nil, fmt.Errorf("the NameNode says: %s", thrown.Text())
		}
	}
	return nil, unavailable(err)
}
