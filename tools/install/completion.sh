# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Bash completion for tmctl. Commands and options come from its own help; the rest are files.

_tmctl() {
	local word=$2 choices
	if [ "$COMP_CWORD" = 1 ]; then
		choices="--help --version $("$1" --help 2>/dev/null |
			sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')"
	elif [[ $word = -* ]]; then
		choices="--help $("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
			sed -n '/^Examples/q; p' | grep -oE -e '--[a-z][a-z0-9-]*' | sort -u)"
	else
		return 0
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _tmctl tmctl
