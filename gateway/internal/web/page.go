package web

import (
	"embed"
	"net/http"
)

//go:embed page
var page embed.FS

// policy lets the page load and call only the gateway, so that text which slipped through as markup could still do nothing.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// AddPage adds the status page. It is also at /cluster, which clients probe to find the active RM.
func AddPage(routes *http.ServeMux) {
	for pattern, name := range map[string]string{
		"/{$}": "status.html", "/cluster": "status.html", "/cluster/{$}": "status.html",
		"/page/status.css": "status.css", "/page/status.js": "status.js", "/page/icon.svg": "icon.svg",
	} {
		routes.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", policy)
			w.Header().Set("Cache-Control", "no-cache")
			http.ServeFileFS(w, r, page, "page/"+name)
		})
	}
}
