package memory

import (
	"context"
	"database/sql"
)

// txn is a transaction. It lives no longer than the call whose context it holds.
type txn struct {
	ctx   context.Context
	tx    *sql.Tx
	bound bound
	// touched names the stores whose revision moves at the commit.
	touched map[string]bool
}

func (db *DB) read(ctx context.Context, work func(*txn) error) error {
	tx, err := db.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return work(&txn{ctx: ctx, tx: tx, bound: db.bound})
}

func (db *DB) write(ctx context.Context, work func(*txn) error) error {
	db.writing.Lock()
	defer db.writing.Unlock()
	tx, err := db.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	t := &txn{ctx, tx, db.bound, map[string]bool{}}
	if err := work(t); err != nil {
		return err
	}
	for store := range t.touched {
		if err := t.dropSettled(store); err != nil {
			return err
		}
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	for store := range t.touched {
		db.revisions[store]++
	}
	return nil
}

// inStore runs work on one store, within [DB.read] or [DB.write].
func inStore(ctx context.Context, within func(context.Context, func(*txn) error) error, store string, work func(*history) error) error {
	return within(ctx, func(t *txn) error {
		h, err := t.open(store)
		if err != nil {
			return err
		}
		return work(h)
	})
}

func (t *txn) exec(query string, args ...any) error {
	_, err := t.tx.ExecContext(t.ctx, query, args...)
	return err
}

func (t *txn) row(query string, args ...any) *sql.Row {
	return t.tx.QueryRowContext(t.ctx, query, args...)
}

// collect returns a query's rows. columns says where in a T each one goes.
func collect[T any](t *txn, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := t.tx.QueryContext(t.ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var item T
		if err := rows.Scan(columns(&item)...); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}
