#include <stdio.h>
#include <thinmm/ext.h>

int main(void) { return puts(thinmm_version()) < 0; }
