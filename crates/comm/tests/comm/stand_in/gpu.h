/* What the stand-in for NCCL needs of the stand-in for the GPU's runtime. nccl.h gets it as <cuda_runtime.h>. */
#pragma once
#include <stddef.h>

typedef struct stream *cudaStream_t;
typedef struct event *cudaEvent_t;

/* Ends the process, naming the rule, unless it holds. */
void require(int holds, const char *rule);
long setting(const char *variable, long otherwise);
int current_device(void);
/* Where the host can reach bytes of the current device. */
char *reach(const void *address, size_t bytes);
/* Notes that work is on its way to the stream; `launch` puts it there. */
void promise(cudaStream_t stream);
void launch(cudaStream_t stream, void (*work)(void *), void *argument);
