// Goes before every program under --as-device, so that what the imitated device lacks fails to build.

#ifdef LACKS_IMAGES
#undef __IMAGE_SUPPORT__
#define image1d_t the_imitated_device_has_no_images
#define image2d_t the_imitated_device_has_no_images
#define image3d_t the_imitated_device_has_no_images
#endif

// A pointer to half needs no extension, so only the vectors can be taken away.
#ifdef LACKS_cl_khr_fp16
#undef cl_khr_fp16
#define half2 the_imitated_device_has_no_fp16
#define half3 the_imitated_device_has_no_fp16
#define half4 the_imitated_device_has_no_fp16
#define half8 the_imitated_device_has_no_fp16
#define half16 the_imitated_device_has_no_fp16
#endif

#ifdef LACKS_cl_khr_fp64
#undef cl_khr_fp64
#define double the_imitated_device_has_no_fp64
#endif
#line 1
