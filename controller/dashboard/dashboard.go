// Package dashboard serves the read-only web interface.
//
// It is static files and nothing more. They hold no data and need no token; the page reads /ebb/v1/ with the token
// that its user gives it, so it can show only what that token may see.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

// Prefix is where the dashboard lives.
const Prefix = "/ui/"

// policy lets the page load its own files and call its own origin. With no trusted type allowed, the browser also
// refuses any attempt to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed static
var embedded embed.FS

// Register adds the dashboard to mux, and sends the root there.
func Register(mux *http.ServeMux) {
	static, _ := fs.Sub(embedded, "static") // it fails only for a malformed name
	files := http.StripPrefix(Prefix, http.FileServerFS(static))
	mux.Handle("GET /{$}", http.RedirectHandler(Prefix, http.StatusFound))
	mux.HandleFunc("GET "+Prefix, func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-cache") // so that an upgrade never mixes old and new scripts
		files.ServeHTTP(w, r)
	})
}
