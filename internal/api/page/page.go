// Package page is the live page. It is static files, which get all that they show from the routes.
package page

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var embedded embed.FS

// policy lets the page load nothing from elsewhere, and run no text as a script.
const policy = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Serve answers with one of its files.
func Serve(w http.ResponseWriter, r *http.Request, name string) {
	files, _ := fs.Sub(embedded, "static") // it is there, or this would not build
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, name)
}
