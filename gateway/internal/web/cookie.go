package web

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

// Cookies are Hadoop's signed ones. Its clients authenticate once, and then send only that.
type Cookies struct {
	Secret string
	Kind   string // "simple" or "kerberos"; one of the other kind is not taken
}

func (c Cookies) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(cookieName+c.Secret))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Set gives the client one for a name.
func (c Cookies) Set(w http.ResponseWriter, r *http.Request, name string) {
	text := url.Values{"u": {name}, "p": {name}, "t": {c.Kind}, "e": {strconv.FormatInt(time.Now().Add(cookieLasts).UnixMilli(), 10)}}.Encode()
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // it is secure wherever the connection is
		Name: cookieName, Value: text + "&s=" + c.sign(text), Quoted: true, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode,
	})
}

// Name returns the one in a request's cookie, or "" if it has none that holds.
func (c Cookies) Name(r *http.Request) string {
	for _, cookie := range r.CookiesNamed(cookieName) {
		text, signature, _ := strings.Cut(cookie.Value, "&s=")
		fields, _ := url.ParseQuery(text)
		expires, _ := strconv.ParseInt(fields.Get("e"), 10, 64)
		if hmac.Equal([]byte(signature), []byte(c.sign(text))) && fields.Get("t") == c.Kind && time.Now().UnixMilli() < expires {
			return fields.Get("p")
		}
	}
	return ""
}
