package kubetest

import (
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"
	corev1 "k8s.io/api/core/v1"
)

// setCommand sets the container's variables and command line.
func (p *pod) setCommand(c corev1.Container, config *container.Config) error {
	service := "tcp://" + serviceIP + ":443"
	env := map[string]string{
		"KUBERNETES_SERVICE_HOST": serviceIP, "KUBERNETES_SERVICE_PORT": "443", "KUBERNETES_SERVICE_PORT_HTTPS": "443",
		"KUBERNETES_PORT": service, "KUBERNETES_PORT_443_TCP": service, "KUBERNETES_PORT_443_TCP_ADDR": serviceIP,
		"KUBERNETES_PORT_443_TCP_PORT": "443", "KUBERNETES_PORT_443_TCP_PROTO": "tcp",
	}
	if len(c.EnvFrom) > 0 {
		return fmt.Errorf("the stand-in node lacks envFrom, which %s uses", c.Name)
	}
	for _, variable := range c.Env {
		value, err := expand(variable.Value, env), error(nil)
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.FieldRef != nil:
			value, err = p.field(from.FieldRef.FieldPath)
		case from.SecretKeyRef != nil:
			value, err = p.key("secrets", from.SecretKeyRef.Name, from.SecretKeyRef.Key)
		case from.ConfigMapKeyRef != nil:
			value, err = p.key("configmaps", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key)
		default:
			err = fmt.Errorf("the stand-in node lacks the source of %s", variable.Name)
		}
		if err != nil {
			return err
		}
		env[variable.Name] = value
	}
	for name, value := range env {
		config.Env = append(config.Env, name+"="+value)
	}
	for _, word := range c.Command {
		config.Entrypoint = append(config.Entrypoint, expand(word, env))
	}
	for _, word := range c.Args {
		config.Cmd = append(config.Cmd, expand(word, env))
	}
	return nil
}

// expand is Kubernetes's: $(NAME) is a known variable's value, and $$ is $.
func expand(text string, env map[string]string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if name, rest, closed := strings.Cut(after, ")"); closed && strings.HasPrefix(name, "(") {
			value, known := env[name[1:]]
			if !known {
				value = "$" + name + ")"
			}
			out.WriteString(value)
			text = rest
		} else {
			out.WriteString("$")
			text = strings.TrimPrefix(after, "$")
		}
	}
}

func (p *pod) field(path string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	value, known := map[string]string{
		"metadata.name": p.spec.Name, "metadata.namespace": p.spec.Namespace, "metadata.uid": string(p.spec.UID),
		"spec.nodeName": nodeName, "status.podIP": p.status.PodIP, "status.hostIP": p.status.HostIP,
	}[path]
	if !known {
		return "", fmt.Errorf("the stand-in node lacks the field %s", path)
	}
	return value, nil
}

func hostsFile(spec corev1.PodSpec, address, hostname string) []byte {
	text := fmt.Appendf(nil, "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n%s\t%s\n", address, hostname)
	for _, alias := range spec.HostAliases {
		text = fmt.Appendf(text, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return text
}

// resolverFile names a cluster DNS server by default, though none answers.
func resolverFile(pod *corev1.Pod) (text []byte) {
	var servers, searches, options []string
	if pod.Spec.DNSPolicy != corev1.DNSNone {
		servers, options = []string{"10.96.0.10"}, []string{"ndots:5"}
		searches = []string{pod.Namespace + ".svc.cluster.local", "svc.cluster.local", "cluster.local"}
	}
	if extra := pod.Spec.DNSConfig; extra != nil {
		servers, searches = append(servers, extra.Nameservers...), append(searches, extra.Searches...)
		for _, option := range extra.Options {
			if option.Value != nil {
				option.Name += ":" + *option.Value
			}
			options = append(options, option.Name)
		}
	}
	if len(searches) > 0 {
		text = fmt.Appendln(text, "search", strings.Join(searches, " "))
	}
	for _, server := range servers {
		text = fmt.Appendln(text, "nameserver", server)
	}
	if len(options) > 0 {
		text = fmt.Appendln(text, "options", strings.Join(options, " "))
	}
	return text
}
