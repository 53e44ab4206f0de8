package daemon

import "github.com/sbx/sbx/proxy"

// approvalQueue holds the questions that wait for the user. Its zero value is ready.
type approvalQueue struct{}

func (d *daemon) recordEgress(record proxy.Record) { d.audit.Add(record) }
