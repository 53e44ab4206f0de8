package protocol

// The guest's commands in a Kubernetes pod, in the order in which they run.
const (
	// PodIsolate takes the pod's network away, and needs CAP_NET_ADMIN.
	PodIsolate = "pod-isolate"
	// PodSeed runs before an instance's first start. It takes the instance's
	// generation, that whose files it inherits or "", and the volumes' paths.
	PodSeed = "pod-seed"
	// PodInit takes the generation, and is PID 1.
	PodInit = "pod-init"
	// PodConfirm fails unless there is no way out, and waits for PID 1 to serve.
	PodConfirm = "pod-confirm"
	// PodKeep takes the generation, and stores the files as a stop would.
	PodKeep = "pod-keep"
)

const (
	// KeptFolder is a claim, with each generation's changes to the image.
	KeptFolder = "/.sbx/kept"
	// SeedFolder has each volume under its number, for [PodSeed].
	SeedFolder = "/.sbx/seed"
	// ShowAddressNote is a file that has [PodIsolate] leave the pod's address where its node looks for it.
	ShowAddressNote = BinaryFolder + "/show-address"
)
