//go:build linux

package guest

import (
	"runtime"
	"sync"
)

// spareThreads covers the processors in use, and calls that block meanwhile.
const spareThreads = 16

// reserveThreads makes threads that the runtime then keeps idle. In a sandbox
// at its limit of processes it could make none, and would end the program.
func reserveThreads() {
	var locked, released sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
}
