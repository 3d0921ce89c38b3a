package main

import (
	"context"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const finalizer = "example.com/clean-up"

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Pod string `json:"pod,omitempty"`
	} `json:"status"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	return &Widget{w.TypeMeta, *w.ObjectMeta.DeepCopy(), w.Status}
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	list := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy()}
	for _, item := range l.Items {
		list.Items = append(list.Items, *item.DeepCopyObject().(*Widget))
	}
	return list
}

func addWidgetTo(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: os.Getenv("GROUP"), Version: "v1"}
	scheme.AddKnownTypes(version, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme, version)
}

// Keeps a finalizer on each Widget, and this pod's name in its status.
type widgetReconciler struct{ client.Client }

func (r widgetReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := &Widget{}
	err := r.Get(ctx, request.NamespacedName, widget)
	switch {
	case err != nil:
	case widget.DeletionTimestamp != nil:
		if controllerutil.RemoveFinalizer(widget, finalizer) {
			err = r.Update(ctx, widget)
		}
	case controllerutil.AddFinalizer(widget, finalizer):
		err = r.Update(ctx, widget)
	case widget.Status.Pod != os.Getenv("POD"):
		widget.Status.Pod = os.Getenv("POD")
		err = r.Status().Update(ctx, widget)
	}
	return ctrl.Result{}, client.IgnoreNotFound(err)
}
