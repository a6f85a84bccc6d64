# The assignment: read two numbers, and print their greatest common divisor.
# Each line of cases.txt is worth two points. The result is Gradescope's JSON.
printf '{"tests": ['
while read -r a b wanted; do
    score=0
    [ "$(echo "$a $b" | timeout 4 ./gcd | head -c 100)" = "$wanted" ] && score=2
    printf '%s{"name": "gcd(%s, %s)", "score": %s, "max_score": 2}' "$comma" "$a" "$b" "$score"
    comma=,
done < /autograder/cases.txt
printf ']}\n'
