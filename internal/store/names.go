package store

import (
	"context"

	"github.com/sbx/sbx/internal/database"
)

// Names lists the sandboxes in the database at path. It changes nothing and
// needs neither the daemon nor an engine, which suits completion in a shell.
func Names(ctx context.Context, path string) (names []string, err error) {
	db, err := database.OpenReadOnly(path)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, `SELECT name FROM sandboxes WHERE phase != ? ORDER BY name`, string(Removing))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}
