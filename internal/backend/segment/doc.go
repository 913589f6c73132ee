// Package segment is memory that a service can share with its worker processes. It has no
// name in any file system. Only Linux has workers, so elsewhere it is ordinary pages.
package segment
