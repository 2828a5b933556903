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

// swapToken returns the AM's real token, which is nil on an alpha cluster, and the token file for the AM. That has a
// local token in place of the real one, unless the relay is optional.
func (r *relay) swapToken(path string) (token *yarnpb.Token, file []byte, err error) {
	data, err := os.ReadFile(path)
	if err != nil && (path != "" || r.release.Has(schemas.AlwaysTokens)) {
		return nil, nil, fmt.Errorf("the file in %s cannot be read: %w", tokenFileVariable, err)
	}
	creds, err := credentials.Parse(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	entry := credentials.Entry{
		Token: &yarnpb.Token{Identifier: yarn.Encode(r.attempt), Kind: new(amTokenKind), Service: new("")},
	}
	isAMToken := func(e credentials.Entry) bool { return e.Token.GetKind() == amTokenKind }
	// A job's own credentials may have the token of the AM that submitted it. The one from the RM has no alias.
	for _, e := range creds.Tokens {
		if isAMToken(e) && (token == nil || e.Alias == "") {
			entry = e
			token = e.Token
		}
	}
	creds.Tokens = slices.DeleteFunc(creds.Tokens, isAMToken)
	if token == nil && r.release.Has(schemas.AlwaysTokens) {
		return nil, nil, errors.New(path + " has no " + amTokenKind)
	}
	if r.Optional && token != nil {
		r.realToken = token
		return token, data, nil
	}
	entry.Token = r.containers.localToken(entry.Token)
	creds.Tokens = append(creds.Tokens, entry)
	return token, creds.Encode(), nil
}

// withoutLocalTokens removes the relay's tokens from the credentials that an AM gives a worker.
func (r *relay) withoutLocalTokens(data []byte) []byte {
	if !bytes.Contains(data, r.password) {
		return data
	}
	creds, err := credentials.Parse(data)
	if err != nil { // the NM will say so
		return data
	}
	creds.Tokens = slices.DeleteFunc(creds.Tokens, func(e credentials.Entry) bool {
		return bytes.Equal(e.Token.GetPassword(), r.password)
	})
	return creds.Encode()
}
