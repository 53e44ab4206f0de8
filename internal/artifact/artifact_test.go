package artifact

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const one, two = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"

var start = time.Unix(1_700_000_000, 0)

type fixture struct {
	*Store
	t   *testing.T
	now time.Time
}

func newFixture(t *testing.T) *fixture {
	folder := t.TempDir()
	return &fixture{NewStore(folder+"/artifacts", folder+"/tmp"), t, start}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// putSized allows 3 artifacts of 10 bytes in all, for an hour each.
func (f *fixture) putSized(sandboxID, name, content string, size int64) (Artifact, error) {
	added := Artifact{Name: name, SandboxID: sandboxID, Bytes: size, CreatedAt: f.now, ExpiresAt: f.now.Add(time.Hour)}
	return f.Put(added, strings.NewReader(content), Limits{Count: 3, Bytes: 10})
}

func (f *fixture) put(sandboxID, name, content string) Artifact {
	f.t.Helper()
	added, err := f.putSized(sandboxID, name, content, int64(len(content)))
	f.must(err)
	return added
}

// contents lists NAME=CONTENT, and checks that the disk holds nothing more.
func (f *fixture) contents() (found []string) {
	f.t.Helper()
	all, err := f.List(f.now)
	f.must(err)
	for _, listed := range all {
		file, _, err := f.Open(listed.SandboxID, listed.ID)
		f.must(err)
		content, err := io.ReadAll(file)
		f.must(errors.Join(err, file.Close()))
		if listed.SHA256 != fmt.Sprintf("%x", sha256.Sum256(content)) || listed.Bytes != int64(len(content)) {
			f.t.Errorf("%+v holds %q", listed, content)
		}
		found = append(found, listed.Name+"="+string(content))
	}
	stored, _ := filepath.Glob(f.folder + "/*/" + strings.Repeat("?", 16))
	if drafts, _ := os.ReadDir(f.tempFolder); len(stored) != len(all) || len(drafts) > 0 {
		f.t.Errorf("%q take the files %q and %v", found, stored, drafts)
	}
	slices.Sort(found)
	return found
}

func (f *fixture) expect(want ...string) {
	f.t.Helper()
	if got := f.contents(); !slices.Equal(got, want) {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusalChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.put(one, "a", "123456")
	refuse := func(name, content string, size int64, want string) {
		t.Helper()
		if _, err := f.putSized(one, name, content, size); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q of %d bytes: %v", name, size, err)
		}
	}
	refuse("b", "12345", 5, "4B is left of the 10B")
	refuse("a", "", 1<<63-1, "10B is left")
	refuse("b", "", -5, "size")
	refuse("a", "12", 3, "shrank")
	for _, name := range []string{"", ".", "..", "../a", `a\b`, "a\n", "\x1b[2J", "\xff", "txt\u202e.exe", strings.Repeat("a", 256)} {
		refuse(name, "", 0, "name")
	}
	f.expect("a=123456")
	f.put(one, "index.json", "1234")
	f.put(one, "é c", "")
	refuse("d", "", 0, "3 artifacts")
	f.expect("a=123456", "index.json=1234", "é c=")
}

func TestReplacementFitsWhereTheOldOneWas(t *testing.T) {
	f := newFixture(t)
	f.put(one, "b", "")
	f.put(one, "c", "")
	old := f.put(one, "a", "1234567890")
	reading, _, err := f.Open(one, old.ID)
	f.must(err)
	defer reading.Close()
	_, err = f.putSized(one, "a", "0987654321 and more than was stated", 10)
	f.must(err)
	f.expect("a=0987654321", "b=", "c=")
	if content, err := io.ReadAll(reading); string(content) != "1234567890" {
		t.Errorf("a download under way got %q, %v", content, err)
	}
}

func TestExpiryFreesTheRoom(t *testing.T) {
	f := newFixture(t)
	f.put(one, "old", "1234567890")
	f.now = start.Add(time.Hour)
	f.expect("old=1234567890")
	f.now = f.now.Add(time.Second)
	f.put(one, "new", "1234567890")
	f.expect("new=1234567890")
	f.now = f.now.Add(2 * time.Hour)
	f.expect()
}

func TestSandboxesAreSeparate(t *testing.T) {
	f := newFixture(t)
	first, second := f.put(one, "a", "1111111111"), f.put(two, "a", "2222222222")
	for _, at := range [][2]string{{two, first.ID}, {two, "../" + one + "/" + first.ID}, {two + "/../" + one, first.ID}, {one, indexName}, {"", ""}} {
		_, _, unopened := f.Open(at[0], at[1])
		if _, err := f.Remove(at[0], at[1]); !errors.Is(err, ErrNotFound) || !errors.Is(unopened, ErrNotFound) {
			t.Errorf("%q: %v, %v", at, unopened, err)
		}
	}
	if _, err := f.putSized("../x", "a", "", 0); err == nil {
		t.Error("a path has passed for a sandbox")
	}
	_, err := f.Remove(two, second.ID)
	f.must(err)
	f.expect("a=1111111111")
}

func TestLimitsHoldUnderConcurrency(t *testing.T) {
	f := newFixture(t)
	var workers sync.WaitGroup
	for i := range 16 {
		workers.Go(func() {
			_, byCount := f.putSized(one, fmt.Sprint("a", i%8), "1", 1)
			_, bySize := f.putSized(two, fmt.Sprint("b", i), "1234", 4)
			_, unlisted := f.List(f.now)
			for _, err := range []error{byCount, bySize, unlisted} {
				if err != nil && !errors.Is(err, ErrRefused) {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	if got := f.contents(); len(got) != 5 || got[2][0] != 'a' || got[3][0] != 'b' {
		t.Errorf("got %q", got)
	}
}

func TestUnreadableIndexIsKeptAndHidesNoOther(t *testing.T) {
	for index, want := range map[string]string{"{": indexName, `{"version":2,"artifacts":7}`: "newer release"} {
		f := newFixture(t)
		kept := f.put(one, "a", "1")
		f.put(two, "b", "2")
		f.must(os.WriteFile(filepath.Join(f.folder, one, indexName), []byte(index), 0o600))
		_, refusal := f.putSized(one, "c", "", 0)
		if all, err := f.List(f.now); len(all) != 1 || err == nil || refusal == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, %v, %v", index, all, err, refusal)
		}
		_, err := os.Stat(filepath.Join(f.folder, one, kept.ID))
		f.must(err)
	}
}
