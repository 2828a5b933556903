package relay

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/yarngate/yarngate/internal/credentials"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const amTokenKind = "YARN_AM_RM_TOKEN" //nolint:gosec // a kind

// swapToken returns the AM's real token, which is nil on an alpha cluster, and a token file with a stand-in for it.
func (r *relay) swapToken(path string) (token *yarnpb.Token, file []byte, err error) {
	data, err := os.ReadFile(path)
	if err != nil && (path != "" || r.release.Has(schemas.AlwaysTokens)) {
		return nil, nil, fmt.Errorf("the file in %s cannot be read: %w", tokenFileVariable, err)
	}
	held, err := credentials.Parse(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	// A job's own credentials may hold the token of the AM that submitted it. The RM's has no alias.
	entry := credentials.Entry{Token: &yarnpb.Token{Identifier: yarn.Encode(r.attempt), Kind: new(amTokenKind), Service: new("")}}
	held.Tokens = slices.DeleteFunc(held.Tokens, func(e credentials.Entry) bool {
		if e.Token.GetKind() == amTokenKind && (token == nil || e.Alias == "") {
			entry, token = e, e.Token
		}
		return e.Token.GetKind() == amTokenKind
	})
	if token == nil && r.release.Has(schemas.AlwaysTokens) {
		return nil, nil, errors.New(path + " has no " + amTokenKind)
	}
	if r.Optional && token != nil {
		r.kept = token
		return token, data, nil
	}
	entry.Token = r.book.standIn(entry.Token)
	held.Tokens = append(held.Tokens, entry)
	return token, held.Encode(), nil
}

// withoutStandIns removes the relay's tokens from the credentials that an AM gives a worker.
func (r *relay) withoutStandIns(data []byte) []byte {
	if !bytes.Contains(data, r.password) {
		return data
	}
	held, err := credentials.Parse(data)
	if err != nil { // the NM will say so
		return data
	}
	held.Tokens = slices.DeleteFunc(held.Tokens, func(e credentials.Entry) bool { return bytes.Equal(e.Token.GetPassword(), r.password) })
	return held.Encode()
}
