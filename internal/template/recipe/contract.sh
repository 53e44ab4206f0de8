# Makes a Debian system meet the image contract of docs/images.md.
set -eu
umask 022

getent group agent >/dev/null || groupadd --gid 1000 agent
getent passwd agent >/dev/null || useradd --uid 1000 --gid agent --no-create-home --shell /bin/bash agent
for folder in '' /.local /.local/bin /.local/lib /workspace; do
	install -d -o agent -g agent "/home/agent$folder"
done
install -m 0644 -o agent -g agent /etc/skel/.bashrc /etc/skel/.profile /home/agent/

cat >/etc/sudoers.d/agent <<'END'
Defaults !fqdn
Defaults env_keep += "HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY http_proxy https_proxy no_proxy all_proxy NODE_USE_ENV_PROXY"
Defaults env_keep += "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE PIP_CERT"
Defaults env_keep += "DEBIAN_FRONTEND"
agent ALL=(ALL:ALL) NOPASSWD: ALL
END
chmod 0440 /etc/sudoers.d/agent
visudo -cq

# Kits use pipefail, which dash knows only since Debian 13.
if ! sh -c 'set -o pipefail' 2>/dev/null; then
	dpkg-divert --local --no-rename --add /bin/sh >/dev/null
	ln -sf bash /bin/sh
fi

# Root installs for everyone and agent for itself, and both end up on PATH.
echo 'prefix=${HOME}/.local' >/etc/npmrc
echo 'prefix=/usr/local' >/root/.npmrc
printf '[global]\nbreak-system-packages = true\n' >/etc/pip.conf
ln -sf ../../bin/python3 /usr/local/bin/python

# Kits append to this file, and agent's user ID differs from host to host.
touch /etc/sandbox-persistent.sh
chmod 0666 /etc/sandbox-persistent.sh
echo '. /etc/sandbox-persistent.sh' >>/etc/bash.bashrc
cat >/etc/profile.d/sbx-template.sh <<'END'
# /etc/profile resets PATH.
case ":$PATH:" in
*:/home/agent/.local/bin:*) ;;
*) PATH=/home/agent/.local/bin:$PATH ;;
esac
export LANG="${LANG:-C.UTF-8}"
. /etc/sandbox-persistent.sh
END
