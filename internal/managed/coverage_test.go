package managed

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	sdkCall      = regexp.MustCompile("_client\\s*\\.(get|getAPIList|post|put|patch|delete)\\((?:path )?(?:[`'](/v1/[^?`']*))?(.*)")
	sdkParameter = regexp.MustCompile(`\$\{[^}]*\}`)
	// A list is a GET unless its options say otherwise.
	sdkListMethod = regexp.MustCompile(`^[^;]*?\bmethod: '(\w+)'`)
)

// sdkRoutes reads "METHOD /path" from the SDK's own source.
func sdkRoutes(t *testing.T) map[string]bool {
	folder := os.Getenv("SBX_TEST_SDK")
	if missing := "SBX_TEST_SDK names no installed SDK; run the tests through scripts/with-test-setup.sh"; folder == "" && os.Getenv("SBX_TEST_REQUIRE") == "1" {
		t.Fatal(missing)
	} else if folder == "" {
		t.Skip(missing)
	}
	routes := map[string]bool{}
	check(t, filepath.WalkDir(filepath.Join(folder, "node_modules/@anthropic-ai/sdk/resources"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".mjs" {
			return err
		}
		source, err := os.ReadFile(path)
		for _, at := range sdkCall.FindAllSubmatchIndex(source, -1) {
			if at[4] < 0 { // a batch's results, at the address that an answer gave
				if !strings.Contains(string(source[at[6]:at[7]]), "results_url") {
					t.Errorf("%s: cannot read the route in %s", path, source[at[0]:at[1]])
				}
				continue
			}
			method := strings.TrimSuffix(string(source[at[2]:at[3]]), "APIList")
			if other := sdkListMethod.FindSubmatch(source[at[6]:]); other != nil {
				method = string(other[1])
			}
			routes[strings.ToUpper(method)+" "+sdkParameter.ReplaceAllString(string(source[at[4]:at[5]]), "x")] = true
		}
		return err
	}))
	return routes
}

func TestEverySDKRouteIsServedOrRefusedByName(t *testing.T) {
	mux, reasons := http.NewServeMux(), map[string]string{}
	for _, route := range Routes() {
		reasons[route.Pattern] = route.Refusal
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { route.Serve(nil, w, r) })
	}
	routes := sdkRoutes(t)
	if len(routes) < 200 {
		t.Fatalf("found only %d routes in the SDK", len(routes))
	}
	for route := range routes {
		method, path, _ := strings.Cut(route, " ")
		request, response := httptest.NewRequestWithContext(t.Context(), method, path, nil), httptest.NewRecorder()
		_, pattern := mux.Handler(request)
		if reason, known := reasons[pattern]; !known {
			t.Errorf("%s is neither served nor refused", route)
		} else if reason != "" {
			if mux.ServeHTTP(response, request); response.Code != http.StatusNotFound || !strings.Contains(response.Body.String(), route+": ") {
				t.Errorf("%s: %d %s", route, response.Code, response.Body)
			}
		}
	}
}

func TestCoveragePageIsCurrent(t *testing.T) {
	if page, _ := os.ReadFile("../../docs/sdk-coverage.md"); string(page) != Coverage() {
		t.Error("docs/sdk-coverage.md is stale; run: make docs")
	}
}
