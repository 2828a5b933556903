// Package console has the gateway's pages for a browser. They are static, and get all their data from /api/v1.
//
// Nothing is built: the browser loads the modules under files as they are. `make lint` checks their style and their
// types, and that files/lib has the libraries which package.json names.
package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
)

// FilesPath is where the scripts and styles are served. They hold no data, and so need no login.
const FilesPath = "/console/"

// Paths are those of the views, as an [http.ServeMux] takes them. files/main.js has the same. Clients probe /cluster
// to find the active RM.
var Paths = []string{
	"/{$}", "/cluster", "/cluster/{$}", "/clusters", "/clusters/{name}",
	"/jobs", "/jobs/{id}", "/jobs/{id}/logs", "/migrations", "/migrations/{from}/{to}", "/grant", "/dry-run",
}

var (
	//go:embed files
	embedded embed.FS
	//go:embed page.html
	page []byte
)

// policy lets the page load and call only the gateway, and run no inline script but its import map. So text that
// slipped through as markup could still do nothing.
var policy = "default-src 'none'; script-src 'self' '" + importMapHash() + "'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types lit-html"

func importMapHash() string {
	importMap := regexp.MustCompile(`(?s)<script type="importmap">(.*?)</script>`).FindSubmatch(page)[1]
	// A checkout may have changed the ends of lines, and a browser changes them back before it hashes.
	digest := sha256.Sum256([]byte(strings.ReplaceAll(string(importMap), "\r\n", "\n")))
	return "sha256-" + base64.StdEncoding.EncodeToString(digest[:])
}

// Page serves the one document of all views, under a status.
func Page(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		w.WriteHeader(status)
		_, _ = w.Write(page) // it fails only if the client has left
	}
}

var views = func() *http.ServeMux {
	mux := http.NewServeMux()
	for _, path := range Paths {
		mux.Handle("GET "+path, Page(http.StatusOK))
	}
	return mux
}()

// IsWanted tells whether a request is a browser's for one of the views. Java's client also accepts text/html.
func IsWanted(r *http.Request) bool {
	_, pattern := views.Handler(r)
	return pattern != "" && strings.Contains(r.Header.Get("Accept"), "application/xhtml+xml")
}

// Files serves what the page loads. A browser asks for each again at every visit, and gets it if it has changed.
func Files() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := "files/" + strings.TrimPrefix(r.URL.Path, FilesPath)
		content, err := fs.ReadFile(embedded, name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, embedded, name)
	}
}
