package httpapi

import (
	"embed"
	"net/http"
)

//go:embed page
var page embed.FS

// pagePolicy lets the page load and call only the gateway, so that text which slipped through as markup could still
// do nothing.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// pageFiles has the status page's files by their paths. It is also at /cluster, which clients probe to find the
// active RM.
var pageFiles = map[string]string{
	"/{$}":             "status.html",
	"/cluster":         "status.html",
	"/cluster/{$}":     "status.html",
	"/page/status.css": "status.css",
	"/page/status.js":  "status.js",
	"/page/icon.svg":   "icon.svg",
}

func addPage(mux *http.ServeMux) {
	for path, name := range pageFiles {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", pagePolicy)
			w.Header().Set("Cache-Control", "no-cache")
			http.ServeFileFS(w, r, page, "page/"+name)
		})
	}
}
