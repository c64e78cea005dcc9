CALL(cl_int, clGetPlatformIDs, (cl_uint, cl_platform_id *, cl_uint *));
CALL(cl_int, clGetPlatformInfo, (cl_platform_id, cl_uint, size_t, void *, size_t *));
CALL(cl_int, clGetDeviceIDs, (cl_platform_id, cl_ulong, cl_uint, cl_device_id *, cl_uint *));
CALL(cl_int, clGetDeviceInfo, (cl_device_id, cl_uint, size_t, void *, size_t *));
CALL(cl_context, clCreateContext, (const intptr_t *, cl_uint, const cl_device_id *,
    void (*)(const char *, const void *, size_t, void *), void *, cl_int *));
CALL(cl_command_queue, clCreateCommandQueue, (cl_context, cl_device_id, cl_ulong, cl_int *));
CALL(cl_mem, clCreateBuffer, (cl_context, cl_ulong, size_t, void *, cl_int *));
CALL(cl_mem, clCreateSubBuffer, (cl_mem, cl_ulong, cl_uint, const void *, cl_int *));
CALL(cl_mem, clCreateImage, (cl_context, cl_ulong, const cl_image_format *, const cl_image_desc *,
    void *, cl_int *));
CALL(cl_int, clGetSupportedImageFormats, (cl_context, cl_ulong, cl_uint, cl_uint,
    cl_image_format *, cl_uint *));
CALL(cl_program, clCreateProgramWithSource, (cl_context, cl_uint, const char **, const size_t *,
    cl_int *));
CALL(cl_int, clBuildProgram, (cl_program, cl_uint, const cl_device_id *, const char *,
    void (*)(cl_program, void *), void *));
CALL(cl_int, clGetProgramBuildInfo, (cl_program, cl_device_id, cl_uint, size_t, void *, size_t *));
CALL(cl_kernel, clCreateKernel, (cl_program, const char *, cl_int *));
CALL(cl_int, clGetKernelWorkGroupInfo, (cl_kernel, cl_device_id, cl_uint, size_t, void *,
    size_t *));
CALL(cl_int, clSetKernelArg, (cl_kernel, cl_uint, size_t, const void *));
CALL(cl_int, clEnqueueNDRangeKernel, (cl_command_queue, cl_kernel, cl_uint, const size_t *,
    const size_t *, const size_t *, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueReadBuffer, (cl_command_queue, cl_mem, cl_uint, size_t, size_t, void *,
    cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueWriteBuffer, (cl_command_queue, cl_mem, cl_uint, size_t, size_t,
    const void *, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueCopyBuffer, (cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t,
    cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueFillBuffer, (cl_command_queue, cl_mem, const void *, size_t, size_t, size_t,
    cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueReadBufferRect, (cl_command_queue, cl_mem, cl_uint, const size_t *,
    const size_t *, const size_t *, size_t, size_t, size_t, size_t, void *, cl_uint,
    const cl_event *, cl_event *));
CALL(cl_int, clEnqueueWriteBufferRect, (cl_command_queue, cl_mem, cl_uint, const size_t *,
    const size_t *, const size_t *, size_t, size_t, size_t, size_t, const void *, cl_uint,
    const cl_event *, cl_event *));
CALL(cl_int, clEnqueueCopyBufferRect, (cl_command_queue, cl_mem, cl_mem, const size_t *,
    const size_t *, const size_t *, size_t, size_t, size_t, size_t, cl_uint, const cl_event *,
    cl_event *));
CALL(cl_int, clEnqueueReadImage, (cl_command_queue, cl_mem, cl_uint, const size_t *,
    const size_t *, size_t, size_t, void *, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueWriteImage, (cl_command_queue, cl_mem, cl_uint, const size_t *,
    const size_t *, size_t, size_t, const void *, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueFillImage, (cl_command_queue, cl_mem, const void *, const size_t *,
    const size_t *, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueCopyImage, (cl_command_queue, cl_mem, cl_mem, const size_t *,
    const size_t *, const size_t *, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueCopyImageToBuffer, (cl_command_queue, cl_mem, cl_mem, const size_t *,
    const size_t *, size_t, cl_uint, const cl_event *, cl_event *));
CALL(cl_int, clEnqueueCopyBufferToImage, (cl_command_queue, cl_mem, cl_mem, size_t,
    const size_t *, const size_t *, cl_uint, const cl_event *, cl_event *));
CALL(void *, clEnqueueMapBuffer, (cl_command_queue, cl_mem, cl_uint, cl_ulong, size_t, size_t,
    cl_uint, const cl_event *, cl_event *, cl_int *));
CALL(void *, clEnqueueMapImage, (cl_command_queue, cl_mem, cl_uint, cl_ulong, const size_t *,
    const size_t *, size_t *, size_t *, cl_uint, const cl_event *, cl_event *, cl_int *));
CALL(cl_int, clEnqueueUnmapMemObject, (cl_command_queue, cl_mem, void *, cl_uint,
    const cl_event *, cl_event *));
CALL(cl_int, clFlush, (cl_command_queue));
CALL(cl_int, clFinish, (cl_command_queue));
CALL(cl_int, clWaitForEvents, (cl_uint, const cl_event *));
CALL(cl_int, clReleaseMemObject, (cl_mem));
CALL(cl_int, clReleaseEvent, (cl_event));
CALL(cl_int, clReleaseKernel, (cl_kernel));
CALL(cl_int, clReleaseProgram, (cl_program));
CALL(cl_int, clReleaseCommandQueue, (cl_command_queue));
CALL(cl_int, clRetainProgram, (cl_program));
