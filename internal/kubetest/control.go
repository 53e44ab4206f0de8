package kubetest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
"omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
"rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]}`

func (c *Cluster) path(name string) string { return filepath.Join(c.folder, name) }

func (c *Cluster) startControlPlane() error {
	cert, key := c.path("cert.pem"), c.path("key.pem")
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer, server := "https://127.0.0.1:"+ports[0], "https://127.0.0.1:"+ports[1], "https://127.0.0.1:"+ports[2]
	c.kubeconfig = c.path("admin.kubeconfig")
	err = errors.Join(
		writeCertificate(cert, key),
		os.WriteFile(c.path("audit.json"), []byte(auditPolicy), 0o600),
		writeKubeconfig(c.kubeconfig, "default", &clientcmdapi.Cluster{Server: server, CertificateAuthority: cert},
			&clientcmdapi.AuthInfo{ClientCertificate: cert, ClientKey: key}))
	if err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}

	alive, died := context.WithCancelCause(context.Background())
	c.undo = append(c.undo, func() { died(nil) })
	c.launch(died, "etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--client-cert-auth", "--cert-file="+cert, "--key-file="+key, "--trusted-ca-file="+cert,
		"--peer-client-cert-auth", "--peer-cert-file="+cert, "--peer-key-file="+key, "--peer-trusted-ca-file="+cert)
	c.launch(died, "kube-apiserver", "--bind-address=127.0.0.1", "--secure-port="+ports[2],
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range="+serviceIP+"/16",
		"--etcd-servers="+etcd, "--etcd-cafile="+cert, "--etcd-certfile="+cert, "--etcd-keyfile="+key,
		"--tls-cert-file="+cert, "--tls-private-key-file="+key, "--client-ca-file="+cert, "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+cert, "--service-account-signing-key-file="+key,
		"--kubelet-certificate-authority="+cert, "--kubelet-client-certificate="+cert, "--kubelet-client-key="+key,
		"--kubelet-preferred-address-types=InternalIP",
		// No controller here would take the not-ready taint off the node.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0", "--profiling=false",
		"--audit-policy-file="+c.path("audit.json"), "--audit-log-path="+c.path("audit.log"), "--audit-log-mode=blocking", "--audit-log-maxsize=1000")
	answers := func(path string) error {
		return eventually(alive, func() error { return c.api.Core.Get().AbsPath(path).Do(alive).Error() })
	}
	if err := answers("/readyz"); err != nil {
		return err
	}

	common := []string{"--kubeconfig=" + c.kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=2000"}
	c.launch(died, "kube-scheduler", common...)
	c.launch(died, "kube-controller-manager", append(common, "--root-ca-file="+cert, "--flex-volume-plugin-dir="+c.path("flex"),
		"--controllers=serviceaccount,root-ca-cert-publisher,resourcequota,persistentvolume-binder,pvc-protection,pv-protection,garbagecollector")...)
	return answers("/api/v1/namespaces/default/serviceaccounts/default")
}

// launch runs a program until the cluster stops, and gives died the end of its log if it exits.
func (c *Cluster) launch(died func(error), program string, args ...string) {
	log, err := os.Create(c.path(program + ".log"))
	if err != nil {
		died(err)
		return
	}
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.folder, log, log
	// No proxy variables; and memory is cheaper here than collecting it.
	cmd.Env = []string{"GOGC=300", "ETCD_UNSUPPORTED_ARCH=arm64"}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer log.Close()
		err := runTied(cmd)
		text, _ := os.ReadFile(log.Name())
		died(fmt.Errorf("%s ended (%w):\n%s", program, err, text[max(0, len(text)-2000):]))
	}()
	c.undo = append(c.undo, func() { kill(); <-done })
}

func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		ports = append(ports, fmt.Sprint(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// writeCertificate makes the one identity that every part serves with, signs in with and trusts.
func writeCertificate(certFile, keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "kubetest", Organization: []string{"system:masters"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(serviceIP)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalECPrivateKey(key)
	return errors.Join(err,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}), 0o600))
}

func writeKubeconfig(file, namespace string, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	const name = "kubetest"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
	}, file)
}
