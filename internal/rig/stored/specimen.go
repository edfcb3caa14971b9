package stored

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

// specimen returns a value in which nothing is zero. Each text is its field's name, which keeps the files readable.
func specimen(t *testing.T, of reflect.Type) any {
	t.Helper()
	value := reflect.New(of)
	fill(t, value.Elem(), "text")
	return value.Interface()
}

func fill(t *testing.T, v reflect.Value, name string) {
	t.Helper()
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)))
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte(`{"any":["JSON"]}`))
	case kind == reflect.String:
		v.SetString(name)
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(7)
	case v.CanUint():
		v.SetUint(7)
	case v.CanFloat():
		v.SetFloat(0.5)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), name)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(t, v.Index(i), name)
		}
	case kind == reflect.Map:
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(t, key, "key")
		fill(t, item, name)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, item)
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				fill(t, value, field.Name)
			}
		}
	default:
		t.Fatalf("cannot fill %s, which is a %s", name, v.Type())
	}
}
