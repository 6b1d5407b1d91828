# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Unpacks Debian packages of any suite and architecture into a folder. The machine's own apt
# state lends its mirrors and is never changed.

# The address that this machine's apt uses for Debian's archive, or for its security archive.
debian_mirror() {
	local filter=-v
	[ "$1" != security ] || filter=-e
	# shellcheck disable=SC2016 # apt's variables
	apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' \
		'Created-By: Packages' | grep -E '^(bookworm|trixie|stable|oldstable)(-security)? main ' |
		grep "$filter" '^[a-z]*-security ' | awk 'NR == 1 { print $3 }' | grep .
}

private_apt() {
	local program=$1
	shift
	"$program" -qq -o Dir::State="$PWD/.apt" -o Dir::State::status="$PWD/.apt/status" \
		-o Dir::Cache="$PWD/.apt" -o Dir::Etc::SourceList="$PWD/.apt/sources.list" \
		-o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::PreferencesParts=/dev/null \
		-o APT::Architecture="$debian_arch" -o APT::Architectures="$debian_arch" \
		-o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3 "$@"
}

# debian_open SUITE ARCH: fetches package lists into the current folder.
debian_open() {
	local main security source='deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
	debian_arch=$2
	main=$(debian_mirror main) || die "apt's sources name no Debian mirror"
	mkdir -p .apt/lists/partial .apt/archives/partial
	touch .apt/status
	echo "$source $main $1 main" >.apt/sources.list
	if [ "$1" = bookworm ] && security=$(debian_mirror security); then
		echo "$source $security $1-security main" >>.apt/sources.list
	fi
	private_apt apt-get update --error-on=any
}

# debian_kernel_depends PACKAGE...: the kernel packages that these depend on.
debian_kernel_depends() {
	private_apt apt-cache depends "$@" | sed -n 's/^  Depends: \(linux-.*\)/\1/p'
}

# debian_unpack PACKAGE...: unpacks just these into the current folder.
debian_unpack() {
	private_apt apt-get download "$@"
	debian_unpack_files ./*.deb
}

# debian_unpack_with_depends PACKAGE...
debian_unpack_with_depends() {
	private_apt apt-get install -y --download-only --no-install-recommends "$@"
	debian_unpack_files .apt/archives/*.deb
}

debian_unpack_files() {
	local file
	for file; do
		dpkg-deb --fsys-tarfile "$file" | tar x --keep-directory-symlink --no-same-owner
		rm "$file"
	done
}

debian_close() {
	rm -rf .apt
}

# cross_prefix ARCH: installs that architecture's compiler, and prints how its name begins.
cross_prefix() {
	local triplet
	case $1 in
	"$(dpkg --print-architecture)") "$(dirname "${BASH_SOURCE[0]}")/need" gcc libc6-dev && return ;;
	amd64) triplet=x86_64-linux-gnu ;;
	arm64) triplet=aarch64-linux-gnu ;;
	i386) triplet=i686-linux-gnu ;;
	esac
	"$(dirname "${BASH_SOURCE[0]}")/need" "gcc-${triplet/_/-}" "libc6-dev-$1-cross"
	echo "$triplet-"
}
