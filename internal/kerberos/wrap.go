package kerberos

import (
	"bytes"
	"crypto/hmac"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/common"
	"github.com/jcmturner/gokrb5/v8/crypto/etype"
	"github.com/jcmturner/gokrb5/v8/crypto/rfc3961"
	"github.com/jcmturner/gokrb5/v8/crypto/rfc3962"
	"github.com/jcmturner/gokrb5/v8/crypto/rfc8009"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

// aesTypes are the ciphers whose wrap tokens have the form below. RC4 and DES have another.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96,
	etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192,
	etypeID.AES128_CTS_HMAC_SHA256_128,
}

var errNotAES = errors.New("only AES keys are taken (Encryption type not supported)")

// A wrap token's flags.
const (
	sentByAcceptor = 1 << iota
	sealed
	acceptorSubkey
)

const headerBytes = 16

// A layer makes and reads the wrap tokens of RFC 4121, section 4.2.6.2.
//
//	signed:  05 04 | flags | ff | uint16 extra | uint16 rotation | uint64 number | message | checksum
//	sealed:  the same header | encrypted: message, extra bytes of filler, the header again
type layer struct {
	cipher         cipher
	flags          byte // of the tokens that it sends
	sent, received uint64
}

func (l *layer) setKey(key types.EncryptionKey) (err error) {
	l.cipher, err = newCipher(key, keyusage.GSSAPI_ACCEPTOR_SEAL, keyusage.GSSAPI_INITIATOR_SEAL)
	return err
}

func header(flags byte, number uint64) (header []byte, usage uint32) {
	usage = keyusage.GSSAPI_INITIATOR_SEAL
	if flags&sentByAcceptor != 0 {
		usage = keyusage.GSSAPI_ACCEPTOR_SEAL
	}
	return binary.BigEndian.AppendUint64([]byte{5, 4, flags, 0xff, 0, 0, 0, 0}, number), usage
}

func (l *layer) Wrap(plain []byte) []byte {
	head, usage := header(l.flags, l.sent)
	l.sent++
	if l.flags&sealed != 0 {
		return append(head, l.cipher.seal(slices.Concat(plain, head), usage)...)
	}
	checksum := l.cipher.checksum(usage, plain, head)
	head[5] = byte(len(checksum))
	return slices.Concat(head, plain, checksum)
}

// Unwrap takes only the peer's next token, at the agreed protection.
func (l *layer) Unwrap(token []byte) ([]byte, error) {
	head, usage := header(l.flags^sentByAcceptor, l.received)
	macBytes := l.cipher.GetHMACBitLength() / 8
	longEnough := len(token) >= headerBytes+macBytes
	if !longEnough || !bytes.Equal(token[:4], head[:4]) || !bytes.Equal(token[8:headerBytes], head[8:]) {
		return nil, errors.New("its number, direction or protection is wrong")
	}
	l.received++
	extra := int(binary.BigEndian.Uint16(token[4:]))
	body := token[headerBytes:]
	if rotation := int(binary.BigEndian.Uint16(token[6:])) % len(body); rotation > 0 {
		body = slices.Concat(body[rotation:], body[:rotation])
	}
	if l.flags&sealed == 0 {
		size := len(body) - macBytes
		if extra != macBytes || !hmac.Equal(body[size:], l.cipher.checksum(usage, body[:size], head)) {
			return nil, errWrongChecksum
		}
		return body[:size], nil
	}
	if len(body) < l.cipher.GetConfounderByteSize()+extra+headerBytes+macBytes {
		return nil, errWrongChecksum
	}
	copy(head[4:6], token[4:]) // the encrypted copy of the header has the count of filler, and no rotation
	plain, err := l.cipher.open(body, usage)
	if err != nil || !bytes.HasSuffix(plain, head) {
		return nil, errWrongChecksum
	}
	return plain[:len(plain)-headerBytes-extra], nil
}

var errWrongChecksum = errors.New("its checksum is wrong")

// A cipher is gokrb5's with its keys derived once. Deriving them costs far more than a message does.
type cipher struct {
	etype.EType
	key     []byte
	derived map[string][]byte
}

func newCipher(key types.EncryptionKey, usages ...uint32) (c cipher, err error) {
	sizes := map[int32]int{aesTypes[0]: 32, aesTypes[1]: 16, aesTypes[2]: 32, aesTypes[3]: 16}
	if size, known := sizes[key.KeyType]; !known || size != len(key.KeyValue) {
		return c, errNotAES
	}
	c = cipher{key: key.KeyValue, derived: map[string][]byte{}}
	if c.EType, err = crypto.GetEtype(key.KeyType); err != nil {
		return c, err
	}
	for _, usage := range usages {
		labels := [][]byte{common.GetUsageKc(usage), common.GetUsageKe(usage), common.GetUsageKi(usage)}
		for _, label := range labels {
			if c.derived[string(label)], err = c.EType.DeriveKey(c.key, label); err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

func (c cipher) DeriveKey(_, label []byte) ([]byte, error) { return c.derived[string(label)], nil }

func (c cipher) sha2() bool { return c.GetETypeID() >= etypeID.AES128_CTS_HMAC_SHA256_128 }

func (c cipher) VerifyIntegrity(key, sealed, plain []byte, usage uint32) bool {
	if c.sha2() {
		return rfc8009.VerifyIntegrity(key, sealed, usage, c)
	}
	return rfc3961.VerifyIntegrity(key, sealed, plain, usage, c)
}

func (c cipher) seal(plain []byte, usage uint32) []byte {
	encrypt := rfc3962.EncryptMessage
	if c.sha2() {
		encrypt = rfc8009.EncryptMessage
	}
	_, sealed, _ := encrypt(c.key, plain, usage, c) // it fails only for a key of the wrong size
	return sealed
}

func (c cipher) open(sealed []byte, usage uint32) ([]byte, error) {
	if c.sha2() {
		return rfc8009.DecryptMessage(c.key, sealed, usage, c)
	}
	return rfc3962.DecryptMessage(c.key, sealed, usage, c)
}

func (c cipher) checksum(usage uint32, parts ...[]byte) []byte {
	mac := hmac.New(c.GetHashFunc(), c.derived[string(common.GetUsageKc(usage))])
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)[:c.GetHMACBitLength()/8]
}
