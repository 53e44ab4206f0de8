package egresslog

// Times are Unix nanoseconds. records.sequence only grows, so that retention deletes ranges.
// records.revision grows with each write, updates included, so that a follower needs one number.
func migrations() []string {
	return []string{`
CREATE TABLE records (
	sequence       INTEGER PRIMARY KEY,
	id             TEXT NOT NULL,
	time           INTEGER NOT NULL,
	duration       INTEGER NOT NULL,
	open           INTEGER NOT NULL,
	sandbox_id     TEXT NOT NULL,
	sandbox        TEXT NOT NULL,
	host           TEXT NOT NULL,
	port           INTEGER NOT NULL,
	via            TEXT NOT NULL,
	method         TEXT NOT NULL,
	path           TEXT NOT NULL,
	status         INTEGER NOT NULL,
	allowed        INTEGER NOT NULL,
	rule           TEXT NOT NULL,
	reason         TEXT NOT NULL,
	credential     TEXT NOT NULL,
	bytes_sent     INTEGER NOT NULL,
	bytes_received INTEGER NOT NULL,
	error          TEXT NOT NULL
) STRICT;
CREATE INDEX records_by_sandbox ON records (sandbox_id);
CREATE INDEX records_still_open ON records (open) WHERE open = 1;

CREATE TABLE hosts (
	sandbox_id TEXT NOT NULL,
	host       TEXT NOT NULL,
	via        TEXT NOT NULL,
	allowed    INTEGER NOT NULL,
	rule       TEXT NOT NULL,
	reason     TEXT NOT NULL,
	sandbox    TEXT NOT NULL,
	count      INTEGER NOT NULL,
	first_seen INTEGER NOT NULL,
	last_seen  INTEGER NOT NULL,
	UNIQUE (sandbox_id, host, via, allowed, rule, reason)
) STRICT;
CREATE INDEX hosts_by_age ON hosts (last_seen);
CREATE INDEX hosts_by_sandbox ON hosts (sandbox_id, last_seen);
`, `
ALTER TABLE records ADD COLUMN deny_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE records ADD COLUMN note TEXT NOT NULL DEFAULT '';
ALTER TABLE records ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
UPDATE records SET revision = sequence;
CREATE INDEX records_by_revision ON records (revision);
ALTER TABLE hosts ADD COLUMN deny_kind TEXT NOT NULL DEFAULT '';
`}
}

const recordColumns = `id, time, duration, open, sandbox_id, sandbox, host, port, via, method, path,
	status, allowed, rule, reason, credential, bytes_sent, bytes_received, error, deny_kind, note, revision`

// Connections do not outlive the daemon that logged them.
const endAbandoned = `UPDATE records SET open = 0, error = 'the daemon stopped' WHERE open = 1`
