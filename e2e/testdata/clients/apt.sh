# Installs greeting from the repository at $1, and from no other.
echo "deb [trusted=yes] $1 /" >sources.list
only="-o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=- -o Acquire::Retries=0"
sudo apt-get $only update --error-on=any >&2
sudo apt-get $only install -y greeting >&2
cat /greeting
sudo dpkg --purge greeting >&2
sudo apt-get clean
