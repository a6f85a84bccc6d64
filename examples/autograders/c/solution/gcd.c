#include <stdio.h>

int main(void) {
    unsigned long long a, b;
    if (scanf("%llu %llu", &a, &b) != 2) return 1;
    while (b) {
        unsigned long long rest = a % b;
        a = b;
        b = rest;
    }
    printf("%llu\n", a);
    return 0;
}
