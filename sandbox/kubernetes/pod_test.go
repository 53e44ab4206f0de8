package kubernetes

import (
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/sandbox"
)

// TestMain fixes the seed of the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func offline() *Backend { return (&Backend{options: Options{HomeID: "home"}}).With(Pods{}) }

func TestAnySandboxMakesAValidPod(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		volumes := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) sandbox.Volume {
			return sandbox.Volume{
				Path:  rapid.SampledFrom([]string{"/", "/a/b/", protocol.AgentHome + "/."}).Draw(t, "parent") + rapid.StringMatching(`[a-cé $(]{1,80}`).Draw(t, "name"),
				Tmpfs: rapid.Bool().Draw(t, "tmpfs"), Apart: rapid.Bool().Draw(t, "apart"), SizeBytes: rapid.Int64Range(0, 1<<40).Draw(t, "size"),
			}
		}), 0, 8, func(v sandbox.Volume) string { return v.Path }).Draw(t, "volumes")
		b, instance := offline(), sandbox.Instance{ID: "id", Name: rapid.String().Draw(t, "name"), Image: "image", Volumes: volumes}
		pod, err := b.pod(instance, nil)
		if err != nil {
			t.Fatal(err)
		}
		names, claims := []string{pod.Name, pod.Spec.Hostname}, map[string]bool{}
		for _, claim := range b.claims(instance) {
			claims[claim.Name] = true
		}
		for _, volume := range pod.Spec.Volumes {
			if names = append(names, volume.Name); volume.PersistentVolumeClaim != nil && !claims[volume.PersistentVolumeClaim.ClaimName] {
				t.Fatalf("no claim is made for %s", volume.Name)
			}
		}
		for _, name := range names {
			if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
				t.Fatalf("%q: %v", name, problems)
			}
		}
		places := map[string]string{}
		for _, mount := range pod.Spec.Containers[0].VolumeMounts {
			if places[mount.Name+"/"+mount.SubPath] != "" {
				t.Fatalf("two volumes share %+v", mount)
			}
			places[mount.Name+"/"+mount.SubPath] = mount.MountPath
		}
		if len(places) != len(volumes)+2 {
			t.Fatalf("%d mounts for %d volumes", len(places), len(volumes))
		}
		seed := pod.Spec.InitContainers[1]
		for i, seeded := range seed.Command[4:] {
			mount := seed.VolumeMounts[i+2]
			if mount.MountPath != path.Join(protocol.SeedFolder, fmt.Sprint(i)) || literal(places[mount.Name+"/"+mount.SubPath]) != seeded {
				t.Fatalf("%s is seeded in %+v", seeded, mount)
			}
		}
		if err := audit(pod, pod); err != nil {
			t.Fatal(err)
		}
	})
}

func TestLaterPodsStayOnTheFirstOnesImageAndArchitecture(t *testing.T) {
	b, digest := offline(), "@sha256:"+strings.Repeat("a", 64)
	instance := sandbox.Instance{ID: "id", Image: "team/agent:1"}
	first, _ := b.pod(instance, nil)
	for imageID, want := range map[string]string{
		"docker.io/team/agent" + digest:         "docker.io/team/agent" + digest,
		"docker-pullable://team/agent" + digest: "docker.io/team/agent" + digest,
		"docker.io/library/import-1" + digest:   "",
		digest[1:]:                              "",
	} {
		first.Status.ContainerStatuses = []corev1.ContainerStatus{{ImageID: imageID}}
		if got := pinOf(first); got != want {
			t.Errorf("%s is pinned as %q", imageID, got)
		}
	}
	later, _ := b.pod(instance, map[string]string{notePinned: "team/agent" + digest, noteArchitecture: "arm64"})
	if later.Spec.Containers[0].Image != "team/agent"+digest || later.Spec.NodeSelector[corev1.LabelArchStable] != "arm64" || len(later.Spec.InitContainers) != 1 {
		t.Errorf("%+v", later.Spec)
	}
}

func TestRestoringRenewsOnlyTheClaimsThatItFills(t *testing.T) {
	b, history := offline(), protocol.AgentHome+"/.agent"
	before := sandbox.Instance{ID: "id", Volumes: []sandbox.Volume{{Path: "/work"}, {Path: history}, {Path: "/notes", Apart: true}}}
	after := before
	after.Generation, after.Renewed = 1, map[string]int{"/work": 1, history: 1}
	var kept []string
	for _, claim := range b.claims(before) {
		if b.needs(after, claim.Name) {
			kept = append(kept, claim.Annotations[noteHolds])
		}
	}
	if slices.Sort(kept); fmt.Sprint(kept) != "[/notes files]" {
		t.Errorf("kept %v", kept)
	}
}

func TestAuditRefusesWhatAdmissionAdds(t *testing.T) {
	asked, _ := offline().pod(sandbox.Instance{ID: "id", Image: "image"}, nil)
	volume := func(source corev1.VolumeSource) func(*corev1.PodSpec) {
		return func(s *corev1.PodSpec) {
			s.Volumes = append(s.Volumes, corev1.Volume{Name: "added", VolumeSource: source})
		}
	}
	for i, c := range []struct {
		change func(*corev1.PodSpec)
		want   string
	}{
		{func(s *corev1.PodSpec) { s.HostNetwork = true }, "namespace of its node"},
		{volume(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}), `volume "added"`},
		{volume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}), `volume "added"`},
		{volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "theirs"}}), `volume "added"`},
		{func(s *corev1.PodSpec) {
			s.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{}}
		}, `volume "guest"`},
		{func(s *corev1.PodSpec) { s.Containers = append(s.Containers, corev1.Container{Name: "mesh"}) }, `container "mesh"`},
		{func(s *corev1.PodSpec) {
			s.InitContainers = slices.Insert(s.InitContainers, 0, corev1.Container{Name: "mesh"})
		}, `container "mesh"`},
		{func(s *corev1.PodSpec) { s.Containers[0].SecurityContext.Privileged = new(true) }, "privileges"},
		{func(s *corev1.PodSpec) { s.Containers[0].SecurityContext.Capabilities.Drop = nil }, "privileges"},
		{func(s *corev1.PodSpec) {
			s.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{}}}
		}, "Secret"},
		{func(s *corev1.PodSpec) { s.ShareProcessNamespace = new(true) }, "process namespace"},
		{func(s *corev1.PodSpec) {
			s.InitContainers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{}}
		}, "a hook"},
		{func(s *corev1.PodSpec) { s.Containers[0].SecurityContext.Capabilities.Add[0] = "NET_ADMIN" }, "privileges"},
		{func(s *corev1.PodSpec) {
			rights := s.Containers[0].SecurityContext.Capabilities
			slices.Reverse(rights.Add)
			rights.Drop = append(rights.Drop, "NET_RAW")
		}, ""},
		{volume(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}}), ""},
		{func(s *corev1.PodSpec) { s.Containers[0].Image = "mirror/image" }, ""},
	} {
		made := asked.DeepCopy()
		c.change(&made.Spec)
		if got := additionTo(asked.Spec, made.Spec); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestStopsThatNobodyAskedForHaveACause(t *testing.T) {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{noteArchitecture: "amd64"}}}
	ended := func(state corev1.ContainerStateTerminated) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: mainContainer, State: corev1.ContainerState{Terminated: &state}}}
	}
	drained := []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI", Message: "evicting"}}
	for want, status := range map[string]corev1.PodStatus{
		"it ran out of memory" + filesLost:                      {ContainerStatuses: ended(corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"})},
		"its container sandbox ended with code 1: disk full":    {ContainerStatuses: ended(corev1.ContainerStateTerminated{ExitCode: 1, Message: "sbx-guest: disk full\n"})},
		"its pod was evicted (EvictionByEvictionAPI): evicting": {Phase: corev1.PodSucceeded, Conditions: drained},
		"its node refused its pod (OutOfcpu): none left":        {Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "none left"},
		"": {Phase: corev1.PodPending},
	} {
		if got := (seen{policy: policy, pod: &corev1.Pod{Status: status}}).cause(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
