# Chooses the packages of a Docker engine. Debian 13 split the client off.
packages='docker.io docker-compose iptables'
if [ "$(. /etc/os-release && echo "${VERSION_ID:-13}")" -ge 13 ]; then
	packages="$packages docker-cli docker-buildx"
fi
