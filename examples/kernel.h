/* What the kernel and its host agree on. A compiler would emit this beside the object. */
#ifndef EXAMPLES_KERNEL_H
#define EXAMPLES_KERNEL_H

/* Each buffer holds LENGTH doubles. */
enum { LENGTH = 4 };
enum { INPUT, SQUARES, SHARES, BUFFER_COUNT };

/* The kernel calls this, and the host binds the name to a function of its own. */
void trace(const char *label, double value);

#endif
