// Package credentials reads and writes Hadoop's token files, whose bytes also travel in a launch context.
//
//	"HDTS" | 0 | count | each token: alias, identifier, password, kind, service | count | each secret: alias, key
//	"HDTS" | 1 | varint length | CredentialsProto
package credentials

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const magic = "HDTS"

// Credentials are tokens and secret keys.
type Credentials struct {
	Tokens  []Entry
	secrets [][2][]byte
}

// An Entry is a token under its alias.
type Entry struct {
	Alias string
	Token *yarnpb.Token
}

var errMalformed = errors.New("it is not a whole token file of a format that is known")

// Parse takes no data for no credentials.
func Parse(data []byte) (*Credentials, error) {
	if rest, found := bytes.CutPrefix(data, []byte(magic+"\x01")); found {
		return parseProtobuf(rest)
	}
	rest, whole := bytes.CutPrefix(data, []byte(magic+"\x00"))
	text := func() (value []byte) {
		if whole {
			value, rest, whole = writable.CutText(rest)
		}
		return value
	}
	each := func(read func()) {
		count := uint64(0)
		if whole {
			count, rest, whole = writable.CutVLong(rest)
		}
		for ; count > 0 && whole; count-- {
			read()
		}
	}
	c := &Credentials{}
	each(func() {
		c.Tokens = append(c.Tokens, Entry{string(text()), &yarnpb.Token{Identifier: text(), Password: text(), Kind: new(string(text())), Service: new(string(text()))}})
	})
	each(func() { c.secrets = append(c.secrets, [2][]byte{text(), text()}) })
	if !whole && len(data) > 0 {
		return nil, errMalformed
	}
	return c, nil
}

func parseProtobuf(data []byte) (*Credentials, error) {
	message, size := protowire.ConsumeBytes(data)
	if size < 0 || wire.Check(message) != nil {
		return nil, errMalformed
	}
	c := &Credentials{}
	for _, entry := range wire.Repeated(message, 1) {
		token, err := yarn.Decode[yarnpb.Token](wire.Message(entry, 2))
		if err != nil {
			return nil, errMalformed
		}
		c.Tokens = append(c.Tokens, Entry{string(wire.Bytes(entry, 1)), token})
	}
	for _, entry := range wire.Repeated(message, 2) {
		c.secrets = append(c.secrets, [2][]byte{wire.Bytes(entry, 1), wire.Bytes(entry, 3)})
	}
	return c, nil
}

// Encode writes the first format, which every release reads.
func (c *Credentials) Encode() []byte {
	data := writable.AppendVLong([]byte(magic+"\x00"), uint64(len(c.Tokens)))
	for _, e := range c.Tokens {
		for _, part := range [][]byte{[]byte(e.Alias), e.Token.GetIdentifier(), e.Token.GetPassword(), []byte(e.Token.GetKind()), []byte(e.Token.GetService())} {
			data = writable.AppendText(data, part)
		}
	}
	data = writable.AppendVLong(data, uint64(len(c.secrets)))
	for _, secret := range c.secrets {
		data = writable.AppendText(writable.AppendText(data, secret[0]), secret[1])
	}
	return data
}
