# shellcheck shell=sh
# Reads rows.txt. Sourced after tap.sh.

rows=${srcdir:?}/t/faults/rows.txt

# each_row FUNCTION: calls it with a variable set for each field. The field test is split into test
# and word.
# shellcheck disable=SC2034 # the function reads them
each_row() {
    while read -r field value <&3; do
        case $field in
        fault) fault=$value test='' word='' backend='' program='' sabotage='' shows='' ;;
        test) test=${value%% *} word=${value#"$test"} word=${word# } program=$test ;;
        backend) backend=$value ;;
        program) program=$value ;;
        sabotage) sabotage=$value ;;
        shows) shows=$value && "$1" 3<&- ;;
        unproven) "$1" 3<&- ;;
        esac
    done 3<"$rows"
}
