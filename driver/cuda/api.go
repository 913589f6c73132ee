package cuda

import (
	"strings"
	"unsafe"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/native"
)

const (
	oldestVersion = 12000
	installAdvice = "install an NVIDIA driver of release 525 or later; in a container, pass the GPU through (docker run --gpus all)"
)

// function is an entry point of the driver API. Its Proc is 0 if it is optional
// and the driver lacks it.
type function struct {
	native.Proc
	name string
	cu   *api
}

// do calls f. Like [native.Proc.Call], it allocates.
//
//go:uintptrescapes
func (f *function) do(args ...uintptr) error { return f.check(result(f.CallSlice(args))) }

// api is the loaded driver library.
type api struct {
	// version is 1000*major + 10*minor.
	version int

	initialize, driverGetVersion, getErrorName, getErrorString function

	deviceGetCount, deviceGet, deviceGetName, deviceGetUUID, deviceTotalMem, deviceGetAttribute function

	ctxGetState, ctxGetID, ctxRetain, ctxRelease, ctxPush, ctxPop, ctxGetPriorityRange function

	memGetInfo, memAlloc, memFree, memHostRegister, memHostUnregister function
	memGranularity, memCreate, memRelease, memExport, memImport       function
	memReserve, memUnreserve, memMap, memUnmap, memSetAccess          function
	copyToDevice, copyToHost, copyOnDevice                            function
	set8, set16, set32, set32Strided                                  function

	moduleLoad, moduleUnload, moduleGetFunction, moduleCountFunctions, moduleListFunctions          function
	libraryLoad, libraryUnload, libraryGetModule, moduleLoadingMode                                 function
	funcGetAttribute, funcSetAttribute, funcGetName, funcGetParamInfo, launchKernel, launchKernelEx function

	streamCreate, streamDestroy, streamQuery, streamWaitEvent                              function
	eventCreate, eventDestroy, eventRecord, eventQuery, eventSynchronize, eventElapsedTime function

	graphCreate, graphDestroy, graphInstantiate, graphExecDestroy, graphUpload, graphLaunch function
	addKernelNode, addCopyNode, addFillNode, addChildNode, addEdges                         function
	setKernelNode, setCopyNode, setFillNode, setChildNode                                   function
	beginCapture, endCapture, swapCaptureMode                                               function
}

// symbols names every entry point. A trailing question mark makes one optional:
// those came with CUDA 12.3 and 12.4.
func (cu *api) symbols() map[string]*function {
	return map[string]*function{
		"cuInit":                       &cu.initialize,
		"cuDriverGetVersion":           &cu.driverGetVersion,
		"cuGetErrorName":               &cu.getErrorName,
		"cuGetErrorString":             &cu.getErrorString,
		"cuDeviceGetCount":             &cu.deviceGetCount,
		"cuDeviceGet":                  &cu.deviceGet,
		"cuDeviceGetName":              &cu.deviceGetName,
		"cuDeviceGetUuid_v2":           &cu.deviceGetUUID,
		"cuDeviceTotalMem_v2":          &cu.deviceTotalMem,
		"cuDeviceGetAttribute":         &cu.deviceGetAttribute,
		"cuDevicePrimaryCtxGetState":   &cu.ctxGetState,
		"cuDevicePrimaryCtxRetain":     &cu.ctxRetain,
		"cuDevicePrimaryCtxRelease_v2": &cu.ctxRelease,
		"cuCtxGetId":                   &cu.ctxGetID,
		"cuCtxPushCurrent_v2":          &cu.ctxPush,
		"cuCtxPopCurrent_v2":           &cu.ctxPop,
		"cuCtxGetStreamPriorityRange":  &cu.ctxGetPriorityRange,
		"cuMemGetInfo_v2":              &cu.memGetInfo,
		"cuMemAlloc_v2":                &cu.memAlloc,
		"cuMemFree_v2":                 &cu.memFree,
		"cuMemHostRegister_v2":         &cu.memHostRegister,
		"cuMemHostUnregister":          &cu.memHostUnregister,
		"cuMemcpyHtoDAsync_v2":         &cu.copyToDevice,
		"cuMemcpyDtoHAsync_v2":         &cu.copyToHost,
		"cuMemcpyDtoDAsync_v2":         &cu.copyOnDevice,
		"cuMemsetD8Async":              &cu.set8,
		"cuMemsetD16Async":             &cu.set16,
		"cuMemsetD32Async":             &cu.set32,
		"cuMemsetD2D32Async":           &cu.set32Strided,
		"cuModuleLoadDataEx":           &cu.moduleLoad,
		"cuLibraryLoadData":            &cu.libraryLoad,
		"cuLibraryUnload":              &cu.libraryUnload,
		"cuLibraryGetModule":           &cu.libraryGetModule,
		"cuModuleGetLoadingMode":       &cu.moduleLoadingMode,
		"cuModuleUnload":               &cu.moduleUnload,
		"cuModuleGetFunction":          &cu.moduleGetFunction,
		"cuModuleGetFunctionCount?":    &cu.moduleCountFunctions,
		"cuModuleEnumerateFunctions?":  &cu.moduleListFunctions,
		"cuFuncGetAttribute":           &cu.funcGetAttribute,
		"cuFuncSetAttribute":           &cu.funcSetAttribute,
		"cuFuncGetName?":               &cu.funcGetName,
		"cuFuncGetParamInfo?":          &cu.funcGetParamInfo,
		"cuLaunchKernelEx":             &cu.launchKernelEx,
		"cuLaunchKernel":               &cu.launchKernel,
		"cuStreamCreateWithPriority":   &cu.streamCreate,
		"cuStreamDestroy_v2":           &cu.streamDestroy,
		"cuStreamQuery":                &cu.streamQuery,
		"cuStreamWaitEvent":            &cu.streamWaitEvent,
		"cuEventCreate":                &cu.eventCreate,
		"cuEventDestroy_v2":            &cu.eventDestroy,
		"cuEventRecord":                &cu.eventRecord,
		"cuEventQuery":                 &cu.eventQuery,
		"cuEventSynchronize":           &cu.eventSynchronize,
		"cuEventElapsedTime":           &cu.eventElapsedTime,

		"cuMemGetAllocationGranularity":  &cu.memGranularity,
		"cuMemCreate":                    &cu.memCreate,
		"cuMemRelease":                   &cu.memRelease,
		"cuMemExportToShareableHandle":   &cu.memExport,
		"cuMemImportFromShareableHandle": &cu.memImport,
		"cuMemAddressReserve":            &cu.memReserve,
		"cuMemAddressFree":               &cu.memUnreserve,
		"cuMemMap":                       &cu.memMap,
		"cuMemUnmap":                     &cu.memUnmap,
		"cuMemSetAccess":                 &cu.memSetAccess,

		"cuGraphCreate":                      &cu.graphCreate,
		"cuGraphDestroy":                     &cu.graphDestroy,
		"cuGraphInstantiateWithFlags":        &cu.graphInstantiate,
		"cuGraphExecDestroy":                 &cu.graphExecDestroy,
		"cuGraphUpload":                      &cu.graphUpload,
		"cuGraphLaunch":                      &cu.graphLaunch,
		"cuGraphAddKernelNode_v2":            &cu.addKernelNode,
		"cuGraphAddDependencies_v2?":         &cu.addEdges,
		"cuGraphAddMemcpyNode":               &cu.addCopyNode,
		"cuGraphAddMemsetNode":               &cu.addFillNode,
		"cuGraphAddChildGraphNode":           &cu.addChildNode,
		"cuGraphExecKernelNodeSetParams_v2":  &cu.setKernelNode,
		"cuGraphExecMemcpyNodeSetParams":     &cu.setCopyNode,
		"cuGraphExecMemsetNodeSetParams":     &cu.setFillNode,
		"cuGraphExecChildGraphNodeSetParams": &cu.setChildNode,
		"cuStreamBeginCapture_v2":            &cu.beginCapture,
		"cuStreamEndCapture":                 &cu.endCapture,
		"cuThreadExchangeStreamCaptureMode":  &cu.swapCaptureMode,
	}
}

// load opens and initializes the driver. Doing so again is harmless.
func load(file string) (*api, error) {
	lib, err := native.Open(file)
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrUnavailable, Text: installAdvice, Err: err}
	}
	cu := new(api)
	required := make(map[string]*native.Proc)
	for name, f := range cu.symbols() {
		name, optional := strings.CutSuffix(name, "?")
		*f = function{name: name, cu: cu}
		if optional {
			f.Proc = lib.Lookup(name)
		} else {
			required[name] = &f.Proc
		}
	}
	if err := lib.Bind(required); err != nil {
		return nil, &driver.Error{Class: driver.ErrUnavailable, Text: installAdvice, Err: err}
	}
	if r := result(cu.initialize.Call(0)); r != success {
		err := cu.initialize.failure(r)
		if !err.Permanent {
			err.Class = driver.ErrUnavailable
			err.Text += ": check that nvidia-smi and CUDA_VISIBLE_DEVICES show a GPU, or " + installAdvice
		}
		return nil, err
	}
	var version int32
	if err := cu.driverGetVersion.do(uintptr(unsafe.Pointer(&version))); err != nil {
		return nil, err
	}
	if cu.version = int(version); cu.version < oldestVersion {
		return nil, driver.Errorf(driver.ErrUnavailable, "the driver is for %s: %s", cu.versionName(), installAdvice)
	}
	return cu, nil
}
