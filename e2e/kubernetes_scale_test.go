package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox/kubernetes"
)

// Of every ten simulated sandboxes, one runs and one is half removed. The rest are stopped.
const runs, halfRemoved = 0, 1

// simulate gives the user more sandboxes like its one real one, whose pods run nothing.
func (b *backend) simulate(like store.Sandbox, from, to int) {
	b.t.Helper()
	ctx, state := b.t.Context(), home.Home{Folder: b.state}
	records, err := store.Open(ctx, state.StateDatabase())
	check(b.t, err)
	defer records.Close()
	guest := filepath.Join(b.root, "guest")
	writeFile(b.t, guest, "nothing runs this")
	cluster, err := kubernetes.Connect(ctx, kubernetes.Options{
		Cluster: kubernetes.Cluster(like.Target.Cluster), Pods: kubernetes.Pods(like.Target.Pods), HomeID: strings.TrimSpace(readFile(b.t, state.IDFile())),
		Guest: func(context.Context, string) (string, error) { return guest, nil },
	})
	check(b.t, err)
	defer cluster.Close()
	var making errgroup.Group
	making.SetLimit(32)
	for i := from; i < to; i++ {
		record := like
		record.Config.Instance.Volumes = nil // each claim costs the test cluster time
		record.Config.Instance.ID, record.Config.Instance.Name = uuid.NewString(), fmt.Sprint("simulated-", i)
		check(b.t, records.AddSandbox(ctx, record, nil))
		if i%10 == halfRemoved {
			check(b.t, records.BeginRemoval(ctx, record.Config.Instance.ID))
		}
		making.Go(func() error {
			if err := cluster.Create(ctx, record.Config.Instance); err != nil || i%10 != runs {
				return err
			}
			return cluster.Start(ctx, record.Config.Instance)
		})
	}
	check(b.t, making.Wait())
}

func TestRequestsGrowNoFasterThanSandboxes(t *testing.T) {
	b := onStandInNode(t)
	b.must(b.creation("real")...)
	b.must("stop", "real")
	b.must("daemon", "stop")
	records, err := store.Open(t.Context(), home.Home{Folder: b.state}.StateDatabase())
	check(t, err)
	like, err := records.Sandboxes(t.Context(), store.Ready)
	check(t, err)
	check(t, records.Close())
	b.cluster.Simulate(b.namespace)
	b.user = b.with("GORACE=")
	requests := func(work func()) int {
		before := b.cluster.Requests(b.namespace)
		work()
		return b.cluster.Requests(b.namespace) - before
	}

	type cost struct{ create, reconcile, list float64 }
	var costs []cost
	made := 0
	for _, total := range []int{50, 500} {
		create := requests(func() { b.simulate(like[0], made, total) })
		reconcile := requests(func() {
			b.must("daemon", "start", "-d")
			eventually(t, "the removals", func() bool {
				time.Sleep(200 * time.Millisecond)
				left, err := b.cluster.API().Policies(b.namespace).List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
				return err == nil && len(left.Items) == 1+total*9/10
			})
		})
		statuses := map[string]int{}
		list := requests(func() {
			for range 20 {
				clear(statuses)
				for _, box := range b.sandboxes() {
					statuses[box.Status]++
				}
			}
		})
		equal(t, "statuses", fmt.Sprint(statuses), fmt.Sprintf("map[running:%d stopped:%d]", total/10, 1+total*8/10))
		t.Logf("%d sandboxes: %d requests to make %d, %d to reconcile all, %d for 20 lists", total, create, total-made, reconcile, list)
		costs = append(costs, cost{float64(create) / float64(total-made), float64(reconcile) / float64(total), float64(list) / float64(total)})
		b.must("daemon", "stop")
		made = total
	}
	// A relay to a simulated pod gets no answer, and is tried again every ten seconds. That is the slack.
	if few, many := costs[0], costs[1]; many.create > few.create+0.5 || many.reconcile > few.reconcile+0.5 || many.list > 0.5 || few.create < 1 {
		t.Errorf("requests for each sandbox: %+v among 50, %+v among 500", few, many)
	}

	// The namespace's own clean-up is quicker than removing them one by one.
	records, err = store.Open(t.Context(), home.Home{Folder: b.state}.StateDatabase())
	check(t, err)
	defer records.Close()
	all, err := records.Sandboxes(t.Context(), store.Ready)
	check(t, err)
	for _, record := range all {
		check(t, records.BeginRemoval(t.Context(), record.Config.Instance.ID))
		check(t, records.FinishRemoval(t.Context(), record.Config.Instance.ID))
	}
}
