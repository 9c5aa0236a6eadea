package upstream

import "slices"

// DropField keeps the response's fields of this name from CopyHeader. To delete them
// from the copy would disorder repeated fields, since fasthttp swaps its last one in.
func (x *Exchange) DropField(name string) {
	x.head.fields = slices.DeleteFunc(x.head.fields, func(f field) bool { return equalFold(f.name, name) })
}
