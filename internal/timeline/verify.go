package timeline

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/sbx/sbx/internal/hint"
)

const maxProblems = 20

// Verify checks every record against its hash, its neighbours and the anchor.
// Unless it is empty, head is a hash from an earlier check, which must still be in the chain.
func (l *Log) Verify(ctx context.Context, head string) (Verdict, error) {
	unwritten := l.Flush()
	tx, ends, err := l.freeze(ctx)
	if err != nil {
		return Verdict{}, l.explain("check", err)
	}
	defer func() { _ = tx.Rollback() }()
	c := checker{ends: ends, Verdict: Verdict{Head: ends.Last.Hash, Problems: []string{}}}
	c.latest = ends.Cuts
	hasHead := head == ""
	err = scan(ctx, tx, `ORDER BY id`, nil, func(r row) {
		c.check(r)
		hasHead = hasHead || r.Hash == head
	})
	if err != nil {
		return Verdict{}, l.explain("check", err)
	}
	for i := range lanes {
		if c.latest[i].Hash != ends.Heads[i] {
			c.problem("the %s do not end where the anchor says: after record %d, some are missing or were replaced", i, c.latest[i].ID)
		}
	}
	if c.unlisted > 0 {
		c.Problems = append(c.Problems, fmt.Sprintf("and %d more", c.unlisted))
	}
	if !hasHead {
		c.Problems = append(c.Problems, "no record has the hash "+head+": the timeline was rewritten or cut, or retention has removed that record")
	}
	if unwritten != nil {
		c.Problems = append(c.Problems, "new records are not being stored: "+unwritten.Error())
	}
	c.Intact = len(c.Problems) == 0
	return c.Verdict, nil
}

// freeze returns a view of the records with the ends that belong to it. Writes go on meanwhile.
func (l *Log) freeze(ctx context.Context) (*sql.Tx, ends, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.open(); err != nil {
		return nil, ends{}, err
	}
	if now, err := os.Stat(Database(l.options.Folder)); err != nil || !os.SameFile(now, l.store.file) {
		return nil, ends{}, hint.With(errors.New("its database was removed or replaced while in use"), "run `sbx daemon restart`, and check again")
	}
	// Only a new connection is sure to read the file, and not its own cache.
	l.store.db.SetMaxIdleConns(0)
	l.store.db.SetMaxIdleConns(1)
	tx, err := l.store.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, ends{}, err
	}
	// SQLite fixes the view at the first read.
	if err := scan(ctx, tx, `LIMIT 1`, nil, func(row) {}); err != nil {
		_ = tx.Rollback()
		return nil, ends{}, err
	}
	return tx, l.store.ends, nil
}

type checker struct {
	Verdict
	ends ends
	// latest is the last record seen in each lane.
	latest   [lanes]mark
	unlisted int
}

func (c *checker) problem(format string, args ...any) {
	if len(c.Problems) == maxProblems {
		c.unlisted++
		return
	}
	c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
}

func (c *checker) check(r row) {
	c.Records++
	if r.lane < 0 || r.lane >= lanes || r.ID > c.ends.Last.ID || r.ID <= c.ends.Cuts[r.lane].ID {
		c.problem("record %d was inserted", r.ID)
		return
	}
	if r.digest() != r.Hash {
		c.problem("record %d was changed or inserted", r.ID)
	} else {
		c.checkLinks(r)
	}
	if r.Kind == Audit && r.Action == unanchored {
		c.problem("the anchor was missing or damaged before record %d, so earlier records may have been cut", r.ID)
	}
	c.latest[r.lane] = mark{r.ID, r.Hash}
}

func (c *checker) checkLinks(r row) {
	for i, hash := range unpack(r.links) {
		// What retention removed cannot be compared.
		if r.ID > c.ends.Cuts[i].ID && hash != c.latest[i].Hash {
			c.problem("between records %d and %d, %s are missing, or were inserted or rewritten", c.latest[i].ID, r.ID, lane(i))
			c.latest[i] = mark{r.ID, hash} // one break is one problem
		}
	}
}
