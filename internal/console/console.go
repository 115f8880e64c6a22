// Package console holds the console's pages. They contain no data, so they need
// no sign-in: everything that they show comes from the API.
package console

import (
	"embed"
	"net/http"
)

//go:embed pages
var pages embed.FS

// Route serves the pages on mux.
func Route(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, pages, "pages/index.html")
	})
	mux.Handle("GET /pages/{file}", http.FileServerFS(pages))
}
