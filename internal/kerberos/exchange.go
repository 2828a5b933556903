package kerberos

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/iana/patype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// This file is the two exchanges with a KDC, RFC 4120, sections 3.1 and 3.3: a key buys a ticket-granting ticket
// (a TGT), and a TGT buys other tickets.

// maxLoginKeys bounds the keys that one login shows to the KDC, since each wrong one counts towards a lockout.
const maxLoginKeys = 3

const ticketGranter = "krbtgt"

var (
	errWrongKey   = errors.New("the KDC has another key")
	errClock      = errors.New("this host's clock and the KDC's are too far apart")
	errOtherReply = errors.New("the KDC's reply belongs to another request")
)

// An unknownServiceError has the principals under which a service was asked for, none of which the KDC knows.
type unknownServiceError struct{ names []string }

func (e *unknownServiceError) Error() string {
	return "the KDC does not know the principal " + strings.Join(e.names, " or ")
}

// granterOf names the TGTs that are good at a realm's KDCs.
func granterOf(realm string) types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_SRV_INST, NameString: []string{ticketGranter, realm}}
}

// askForTGT logs in with the first of the keys that the KDC takes. Their version numbers play no part.
func (c *krb5Conf) askForTGT(ctx context.Context, client Principal, keys []types.EncryptionKey) (*ticket, error) {
	name := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, client.name())
	request, err := messages.NewASReqForTGT(client.Realm, c.Config, name)
	if err != nil {
		return nil, err
	}
	request.ReqBody.EType = nil
	for _, key := range keys {
		if !slices.Contains(request.ReqBody.EType, key.KeyType) {
			request.ReqBody.EType = append(request.ReqBody.EType, key.KeyType)
		}
	}
	tgt, err := c.sendLogin(ctx, request, keys)
	refusal, _ := errors.AsType[messages.KRBError](err)
	if refusal.ErrorCode != errorcode.KDC_ERR_PREAUTH_REQUIRED {
		return tgt, err
	}
	for _, key := range keysToProve(keys, refusal) {
		if request.PAData, err = proofOf(key); err != nil {
			return nil, err
		}
		tgt, err = c.sendLogin(ctx, request, keys)
		code, _ := refusalCode(err)
		if code != errorcode.KDC_ERR_PREAUTH_FAILED && code != errorcode.KRB_AP_ERR_BAD_INTEGRITY {
			return tgt, err
		}
	}
	return nil, errWrongKey
}

// keysToProve keeps to one of the ciphers that the KDC names, so that the few tries go to different versions.
func keysToProve(keys []types.EncryptionKey, demand messages.KRBError) []types.EncryptionKey {
	var hints types.PADataSequence
	_ = hints.Unmarshal(demand.EData) // without hints, the best key's cipher is as good a guess as any
	var named []int32
	for _, hint := range hints {
		entries, _ := hint.GetETypeInfo2() // a hint of another kind has none
		for _, entry := range entries {
			named = append(named, entry.EType)
		}
	}
	best := slices.IndexFunc(keys, func(key types.EncryptionKey) bool { return slices.Contains(named, key.KeyType) })
	etype := keys[max(best, 0)].KeyType
	keys = slices.DeleteFunc(slices.Clone(keys), func(key types.EncryptionKey) bool { return key.KeyType != etype })
	return keys[:min(len(keys), maxLoginKeys)]
}

// proofOf is the time, encrypted.
func proofOf(key types.EncryptionKey) (types.PADataSequence, error) {
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	sealed, err := crypto.GetEncryptedData(now, key, keyusage.AS_REQ_PA_ENC_TIMESTAMP, 0)
	if err != nil {
		return nil, err
	}
	proof, err := sealed.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: proof}}, err
}

func (c *krb5Conf) sendLogin(ctx context.Context, request messages.ASReq, keys []types.EncryptionKey) (*ticket, error) {
	asked := request.ReqBody
	message, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	if message, err = c.send(ctx, asked.Realm, message); err != nil {
		return nil, err
	}
	var reply messages.ASRep
	if err := reply.Unmarshal(message); err != nil {
		return nil, err
	}
	plain, opened := openWithAny(reply.EncPart, keys, keyusage.AS_REP_ENCPART)
	if !opened {
		return nil, errWrongKey
	}
	issued := &reply.DecryptedEncPart
	if err := issued.Unmarshal(plain); err != nil {
		return nil, err
	}
	// Nothing protects this request on its way, so the reply must show that the KDC was asked for the same.
	sameRealm := strings.EqualFold(issued.SRealm, asked.Realm) && strings.EqualFold(reply.CRealm, asked.Realm)
	sameNames := sameName(issued.SName.NameString, asked.SName.NameString) &&
		sameName(reply.CName.NameString, asked.CName.NameString)
	switch {
	case issued.Nonce != asked.Nonce || !sameRealm || !sameNames:
		return nil, errOtherReply
	case time.Since(issued.AuthTime).Abs() > c.LibDefaults.Clockskew || time.Now().After(issued.EndTime):
		return nil, errClock
	}
	holder := credentials.NewFromPrincipalName(reply.CName, reply.CRealm)
	return &ticket{Ticket: reply.Ticket, key: issued.Key, holder: holder, ends: issued.EndTime}, nil
}

// askForTicket asks the realm at which a TGT is good. In place of the service's ticket, the KDC may give a TGT for
// a realm that is nearer to the service.
func (c *krb5Conf) askForTicket(ctx context.Context, tgt *ticket, service types.PrincipalName) (*ticket, error) {
	realm := tgt.grantsIn()
	request, err := messages.NewTGSReq(tgt.holder.CName(), realm, c.Config, tgt.Ticket, tgt.key, service, false)
	if err != nil {
		return nil, err
	}
	if service.NameType == nametype.KRB_NT_SRV_HST { // this is how RFC 6806 asks for a referral
		types.SetFlag(&request.ReqBody.KDCOptions, flags.Canonicalize)
	}
	if request.PAData, err = signatureOf(request.ReqBody, tgt); err != nil {
		return nil, err
	}
	message, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	message, err = c.send(ctx, realm, message)
	if code, _ := refusalCode(err); code == errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN {
		return nil, &unknownServiceError{names: []string{service.PrincipalNameString() + "@" + realm}}
	} else if err != nil {
		return nil, err
	}
	var reply messages.TGSRep
	if err := reply.Unmarshal(message); err != nil {
		return nil, err
	}
	if err := reply.DecryptEncPart(tgt.key); err != nil {
		return nil, err
	}
	issued := reply.DecryptedEncPart
	if issued.Nonce != request.ReqBody.Nonce {
		return nil, errOtherReply
	}
	t := &ticket{Ticket: reply.Ticket, key: issued.Key, holder: tgt.holder, ends: issued.EndTime}
	t.SName = issued.SName // the ticket's own copy comes in the clear, and a referral's says where to go next
	return t, nil
}

// signatureOf binds a request to a TGT. gokrb5's own takes the TGT's issuer for the client's realm, which is wrong
// from the third realm of a path on.
func signatureOf(body messages.KDCReqBody, tgt *ticket) (types.PADataSequence, error) {
	message, err := body.Marshal()
	if err != nil {
		return nil, err
	}
	etype, err := crypto.GetEtype(tgt.key.KeyType)
	if err != nil {
		return nil, err
	}
	const usage = keyusage.TGS_REQ_PA_TGS_REQ_AP_REQ_AUTHENTICATOR_CHKSUM
	sum, err := etype.GetChecksumHash(tgt.key.KeyValue, message, usage)
	if err != nil {
		return nil, err
	}
	authenticator, err := types.NewAuthenticator(tgt.holder.Realm(), tgt.holder.CName())
	if err != nil {
		return nil, err
	}
	authenticator.Cksum = types.Checksum{CksumType: etype.GetHashID(), Checksum: sum}
	request, err := messages.NewAPReq(tgt.Ticket, tgt.key, authenticator)
	if err != nil {
		return nil, err
	}
	message, err = request.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_TGS_REQ, PADataValue: message}}, err
}
