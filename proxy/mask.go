package proxy

import "github.com/sbx/sbx/proxy/internal/scrub"

// Mask returns a function that blots the secrets out of a text, in the same
// spellings as the proxy finds in responses. It is safe for concurrent use.
func Mask(secrets ...string) func(text string) string { return scrub.New(secrets...).String }
