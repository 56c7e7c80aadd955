# shellcheck shell=sh
# Reads rows.txt, and makes its edits. Sourced after tap.sh.

rows=${srcdir:?}/t/faults/rows.txt

# count_rows PATTERN: how many faults start with that.
count_rows() {
    grep -c "^fault  *$1" "$rows"
}

# each_row FUNCTION: calls it with a variable set for each field. shows is a row's last.
# shellcheck disable=SC2034 # the function reads them
each_row() {
    while read -r field value <&3; do
        case $field in
        fault) fault=$value file='' find='' put='' make='' test='' ;;
        file) file=$value ;;
        find) find=$value ;;
        put) put=$value ;;
        make) make=$value ;;
        test) test=$value ;;
        shows) shows=$value && "$1" 3<&- ;;
        esac
    done 3<"$rows"
}

# Prints the row's file after its edit. Fails unless the text to find is there exactly once.
edited() {
    FIND=$find PUT=$put awk '
        BEGIN { find = ENVIRON["FIND"] }
        at = index($0, find) {
            rest = substr($0, at + length(find))
            count += index(rest, find) ? 2 : 1
            $0 = substr($0, 1, at - 1) ENVIRON["PUT"] rest
        }
        { print }
        END { exit count != 1 }' "$srcdir/$file"
}

# The file that the row's test runs.
test_file() {
    for word in $test; do
        case $word in t/*) echo "$word" && return ;; esac
    done
}
