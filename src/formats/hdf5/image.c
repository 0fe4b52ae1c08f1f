#include <hdf5.h>
#include <stdint.h>
#include <stdlib.h>

#include "formats/hdf5_image.h"

static bool add_array(hid_t file, const ws_hdf5_array *array) {
    const hid_t space =
        H5Screate_simple(array->columns ? 2 : 1, (hsize_t[]){array->rows, array->columns}, NULL);
    const hid_t options = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(options, false);
    const hid_t data = H5Dcreate2(file, array->name, array->doubles ? H5T_IEEE_F64LE : H5T_IEEE_F32LE, space,
                                  H5P_DEFAULT, options, H5P_DEFAULT);
    const bool ok = H5Dwrite(data, array->doubles ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL,
                             H5P_DEFAULT, array->values) >= 0;
    H5Dclose(data);
    H5Pclose(options);
    H5Sclose(space);
    return ok;
}

static bool add_attribute(hid_t file, const ws_hdf5_attribute *given) {
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t type = H5Tcopy(given->text ? H5T_C_S1 : given->whole ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE);
    if (given->text) H5Tset_size(type, H5T_VARIABLE), H5Tset_cset(type, H5T_CSET_UTF8);
    const hid_t attribute = H5Acreate2(file, given->name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = (given->text ? H5Awrite(attribute, type, (const void *)&given->text)
                                 : H5Awrite(attribute, H5T_NATIVE_DOUBLE, &given->number)) >= 0;
    H5Aclose(attribute);
    H5Tclose(type);
    H5Sclose(space);
    return ok;
}

static void *copy_image(hid_t file, size_t *bytes) {
    const ssize_t size = H5Fflush(file, H5F_SCOPE_GLOBAL) < 0 ? -1 : H5Fget_file_image(file, NULL, 0);
    void *image = size > 0 ? malloc(*bytes = (size_t)size) : NULL;
    if (image && H5Fget_file_image(file, image, *bytes) == size) return image;
    free(image);
    return NULL;
}

static void *encode(const ws_hdf5_array *arrays, int narrays, const ws_hdf5_attribute *attributes,
                    int nattributes, size_t *bytes) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_core(access, 1 << 20, false);
    /* The library looks for a file of this name even so. None can exist. */
    const hid_t file = H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    bool ok = file >= 0;
    for (int i = 0; ok && i < narrays; i++)
        ok = add_array(file, &arrays[i]);
    for (int i = 0; ok && i < nattributes; i++)
        ok = add_attribute(file, &attributes[i]);
    void *image = ok ? copy_image(file, bytes) : NULL;
    H5Fclose(file);
    H5Pclose(access);
    return image;
}

const ws_hdf5 ws_hdf5_plugin = {WS_HDF5_VERSION, encode};
