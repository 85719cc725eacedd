# Repeats the failures in the output of go test -v, each with its first messages, since few read a long log from the top.
/^=== (RUN|CONT|NAME) / { test = $3; next }
/^ *--- FAIL: / { printf "%s\n%s", $0, messages[$3] }
/^ *--- (PASS|FAIL|SKIP): / { delete messages[$3]; delete count[$3]; next }
/^ +[^ ]+\.go:[0-9]+: / && count[test]++ < 2 { messages[test] = messages[test] substr($0, 1, 400) "\n" }
/^(FAIL\t|panic: |WARNING: DATA RACE)/ { print }
