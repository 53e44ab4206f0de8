package timeline

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/database"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a timeline that writes only when it is asked to.
type rig struct {
	*Log
	t       *testing.T
	keep    Retention
	secrets []string
	locked  error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.start(filepath.Join(t.TempDir(), "timeline"))
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *rig) start(folder string) {
	r.Log = &Log{stop: make(chan struct{}), stopped: make(chan struct{}), options: Options{
		Folder: folder, Retention: func() Retention { return r.keep }, Secrets: func() ([]string, error) { return r.secrets, r.locked }, Wrote: func() {},
	}}
	close(r.stopped)
}

func (r *rig) restart(meanwhile func()) {
	must(r.t, r.Close())
	meanwhile()
	r.start(r.options.Folder)
}

func (r *rig) exec(statement string) {
	db, err := database.Open(r.t.Context(), Database(r.options.Folder), migrations())
	must(r.t, err)
	defer db.Close()
	_, err = db.ExecContext(r.t.Context(), statement)
	must(r.t, err)
}

func (r *rig) fill(count int) {
	for i := range count {
		r.Add(Record{Actor: "user", Sandbox: "box", Kind: []Kind{Policy, Command, Tool, Request}[i%4], Subject: fmt.Sprint(i)})
	}
	must(r.t, r.Flush())
}

func (r *rig) read(q Query) (records []Record) {
	must(r.t, r.Flush())
	_, err := r.Read(r.t.Context(), q, func(record Record) error { records = append(records, record); return nil })
	must(r.t, err)
	return records
}

func (r *rig) having(action string) []Record {
	return slices.DeleteFunc(r.read(Query{}), func(record Record) bool { return record.Action != action })
}

func (r *rig) want(intact bool, head string) Verdict {
	r.t.Helper()
	verdict, err := r.Verify(r.t.Context(), head)
	if must(r.t, err); verdict.Intact != intact {
		r.t.Fatalf("intact is not %v: %+v", intact, verdict)
	}
	return verdict
}

func TestVerifyFindsEachHarmAndGoesOnFindingIt(t *testing.T) {
	const copied = `INSERT INTO records SELECT %d, lane, time, actor, sandbox, sandbox_id, kind, action, subject, detail, count, links, hash FROM records WHERE id = 5`
	harms := []string{
		`DELETE FROM records WHERE id = 1`, `DELETE FROM records WHERE id = 6`, `DELETE FROM records WHERE id = 12`,
		`DELETE FROM records WHERE lane = 2`, `DELETE FROM records`, fmt.Sprintf(copied, 0), fmt.Sprintf(copied, 13),
	}
	for _, change := range strings.Fields(`id=20 lane=9 lane=0 time=1 actor='x' sandbox='x' sandbox_id='x' kind='x' action='x' subject='x' detail='x' count=2 links=x'00' hash='x'`) {
		harms = append(harms, `UPDATE records SET `+change+` WHERE id = 6`)
	}
	for _, harm := range harms {
		t.Run(harm, func(t *testing.T) {
			r := newRig(t)
			r.fill(12)
			r.restart(func() { r.exec(harm) })
			r.want(false, "")
			r.fill(4)
			r.want(false, "")
		})
	}
}

func TestALostAnchorOrDatabaseShows(t *testing.T) {
	for _, file := range []func(string) string{anchorFile, Database} {
		r := newRig(t)
		r.fill(4)
		r.restart(func() { must(t, os.Remove(file(r.options.Folder))) })
		r.want(false, "")
		r.restart(func() {})
		r.want(false, "")
	}
}

func TestOnlyAKeptHeadShowsAWholeRewrite(t *testing.T) {
	r := newRig(t)
	r.fill(4)
	head := r.want(true, "").Head
	r.fill(4)
	r.want(true, head)
	r.restart(func() { must(t, os.RemoveAll(r.options.Folder)) })
	r.fill(8)
	r.want(true, "")
	r.want(false, head)
}

func TestRetentionLeavesAChainInWhichAnyGapShows(t *testing.T) {
	for seed := range uint64(8) {
		r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
		for range 8 {
			r.keep = Retention{Records: 1 + random.IntN(10), Days: random.IntN(3)}
			for range random.IntN(30) {
				r.Add(Record{Kind: []Kind{Policy, Command, Tool, Request, Request}[random.IntN(5)], Time: time.Now().AddDate(0, 0, -random.IntN(4))})
			}
			if r.want(true, ""); random.IntN(3) == 0 {
				r.restart(func() {})
			}
		}
		records := r.read(Query{})
		r.keep = Retention{}
		r.exec(fmt.Sprintf(`DELETE FROM records WHERE id = %d`, records[random.IntN(len(records))].ID))
		r.want(false, "")
	}
}

func TestOldRecordsExpire(t *testing.T) {
	r := newRig(t)
	r.keep.Days = 7
	r.Add(Record{Action: "old", Time: time.Now().AddDate(0, 0, -8)})
	r.Add(Record{Action: "young", Time: time.Now().AddDate(0, 0, -6)})
	if len(r.having("old")) != 0 || len(r.having("young")) != 1 || len(r.having("expired")) != 1 {
		t.Errorf("kept %+v", r.read(Query{}))
	}
}

func TestAFloodIsCountedAndDisplacesNoControlAction(t *testing.T) {
	r := newRig(t)
	r.keep.Records = 10
	r.Add(Record{Actor: "user", SandboxID: "loud", Kind: Policy, Action: "kept"})
	const flood = 1000
	for range flood {
		r.Add(Record{Actor: "sandbox", SandboxID: "loud", Kind: Data, Subject: strings.Repeat("x", 4096-recordOverhead)})
	}
	r.Add(Record{Actor: "sandbox", SandboxID: "quiet", Kind: Tool, Action: "kept"})
	r.Add(Record{Actor: "user", SandboxID: "loud", Kind: Lifecycle, Action: "kept"})
	if lost := r.having("lost"); len(r.having("kept")) != 3 || len(lost) != 1 || lost[0].Count != flood-sandboxBytes/4096 {
		t.Errorf("kept %+v, and lost %+v", r.having("kept"), lost)
	}
	r.want(true, "")
}

func TestFoldsKeepTheCount(t *testing.T) {
	r := newRig(t)
	for i := range 3 * (maxFolds + 50) {
		r.Fold(Record{Kind: Request, Action: "denied", Subject: fmt.Sprint(i / 3), Count: 2})
	}
	r.Fold(Record{Kind: Request, Action: "allowed", Subject: "0", Count: 1})
	denied := r.having("denied")
	for _, record := range denied {
		if record.Count != 6 && (record.Subject != otherSubject || record.Count != 300) {
			t.Errorf("folded into %+v", record)
		}
	}
	if len(denied) != maxFolds+1 || len(r.having("allowed")) != 1 {
		t.Errorf("%d denials", len(denied))
	}
}

func TestACrashAroundACommitIsNotedAndVerifies(t *testing.T) {
	for _, committed := range []bool{false, true} {
		r := newRig(t)
		r.fill(4)
		before := r.store.ends
		r.fill(4)
		r.restart(func() {
			if !committed {
				r.exec(`DELETE FROM records WHERE id > 4`)
			}
			must(t, anchor{ends: before, Next: &r.store.ends, Open: true}.write(r.store.anchorPath))
		})
		r.want(true, "")
		r.restart(func() {})
		if noted := r.having("interrupted"); len(noted) != 1 {
			t.Errorf("noted %+v", noted)
		}
	}
}

func TestRecordsOutlastAFailingDisk(t *testing.T) {
	r := newRig(t)
	r.fill(4)
	r.store.anchorPath += "/nowhere"
	r.Add(Record{Action: "kept"})
	if r.Flush() == nil {
		t.Fatal("the write did not fail")
	}
	r.want(false, "")
	r.store.anchorPath = anchorFile(r.options.Folder)
	if r.want(true, "").Records != 5 {
		t.Errorf("kept %+v", r.read(Query{}))
	}
}

func TestABacklogWaitsForRoom(t *testing.T) {
	r, hasRoom := newRig(t), false
	r.options.HasRoom = func(uint64) bool { return hasRoom }
	r.fill(4)
	const backlog = backlogBytes / recordOverhead
	for range backlog {
		r.Add(Record{Action: "kept"})
	}
	if r.Flush() == nil {
		t.Fatal("the backlog took the last of the disk")
	}
	if hasRoom = true; len(r.having("kept")) != backlog {
		t.Error("records were lost")
	}
}

func TestQueries(t *testing.T) {
	r := newRig(t)
	r.fill(pageSize + 1)
	r.Add(Record{Sandbox: "other", SandboxID: "id", Time: time.Now().Add(time.Hour)})
	for q, want := range map[Query]int{
		{}: pageSize + 2, {Sandbox: "box"}: pageSize + 1, {Sandbox: "id"}: 1, {Sandbox: "box", Tail: 3}: 3, {Sandbox: "other", Tail: 3}: 1,
		{After: pageSize}: 2, {Since: time.Now().Add(time.Minute)}: 1, {Since: time.Now().AddDate(5000, 0, 0)}: 0,
	} {
		if got := len(r.read(q)); got != want {
			t.Errorf("%+v found %d, want %d", q, got, want)
		}
	}
}

func TestSecretsStayOut(t *testing.T) {
	r := newRig(t)
	r.secrets = []string{"it's hidden", "hidden too"}
	r.Add(Record{Kind: Command, Subject: `echo 'it'\''s hidden too' it%27s+hidden`, Detail: strings.Repeat("x", maxText-8) + "hidden too, and more"})
	r.Scrub()
	r.secrets, r.locked = nil, errors.New("locked")
	r.Add(Record{Kind: Command, Subject: "echo hidden too"})
	if got := r.read(Query{}); got[0].Subject != "echo '[secret]' [secret]" || strings.Contains(got[0].Detail, "hid") || got[1].Subject != "echo" {
		t.Errorf("stored %.200v", got)
	}
}

func TestASecretIsFoundCutShortOrInOtherSpellings(t *testing.T) {
	known := spellings([]string{`it's "a&b" key`})
	for text, want := range map[string]string{
		`run it's "a&b" k…`:          `run [secret]…`,
		`run it…`:                    `run it…`,
		`it's \"a&b\" key`:           redacted,
		`'it'\''s \"a&b\" key'`:      `'[secret]'`,
		`it's \"a\u0026b\" key`:      redacted,
		`it%27s%20%22a%26b%22%20key`: redacted,
		`aXQncyAiYSZiIiBrZXkK`:       redacted,
	} {
		if got := scrub(text, known); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func FuzzClean(f *testing.F) {
	f.Add("a\xff\x00", "aaab", "aab")
	f.Fuzz(func(t *testing.T, before, value, after string) {
		value = fmt.Sprintf("%X00AB", value)
		records := []queued{{row: row{Record: Record{Kind: Command, Subject: before + value + after}}}}
		clean(records, func() ([]string, error) { return []string{value}, nil })
		if got := records[0].Subject; strings.Contains(got, value) || len(got) > maxText || !utf8.ValidString(got) {
			t.Errorf("kept %q", got)
		}
	})
}
