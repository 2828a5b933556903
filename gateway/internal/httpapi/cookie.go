package httpapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	cookieName = "hadoop.auth"
	// cookieLasts is short, since a client gets another without asking its user.
	cookieLasts = time.Hour
)

// cookies are Hadoop's signed ones. Its clients authenticate once, and then send only that.
type cookies struct {
	secret string
	kind   string // "simple" or "kerberos"; one of the other kind is not taken
}

func (c cookies) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(cookieName+c.secret))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (c cookies) set(w http.ResponseWriter, r *http.Request, name string) {
	expires := strconv.FormatInt(time.Now().Add(cookieLasts).UnixMilli(), 10)
	text := url.Values{"u": {name}, "p": {name}, "t": {c.kind}, "e": {expires}}.Encode()
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // it is secure wherever the connection is
		Name:     cookieName,
		Value:    text + "&s=" + c.sign(text),
		Quoted:   true,
		Path:     "/",
		HttpOnly: true,
		Secure:   r.TLS != nil,
		SameSite: http.SameSiteLaxMode,
	})
}

// name returns the user in a request's cookie, or "" if it has no valid one.
func (c cookies) name(r *http.Request) string {
	for _, cookie := range r.CookiesNamed(cookieName) {
		text, signature, _ := strings.Cut(cookie.Value, "&s=")
		fields, _ := url.ParseQuery(text)
		expires, _ := strconv.ParseInt(fields.Get("e"), 10, 64)
		signed := hmac.Equal([]byte(signature), []byte(c.sign(text)))
		if signed && fields.Get("t") == c.kind && time.Now().UnixMilli() < expires {
			return fields.Get("p")
		}
	}
	return ""
}
