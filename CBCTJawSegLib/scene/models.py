"""Turns meshes into the data of model nodes, and back."""

from typing import Any

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy

from ..core.meshes.mesh import Mesh
from .volumes import Node


def poly_data_of(mesh: Mesh) -> Any:
    """Return a ``vtkPolyData`` with normals, whose points are those of the mesh, in the same order."""
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(mesh.vertices_mm, deep=True))
    cells = vtk.vtkCellArray()
    cells.SetData(3, numpy_to_vtkIdTypeArray(mesh.triangles.astype(np.int64).ravel(), deep=True))
    data = vtk.vtkPolyData()
    data.SetPoints(points)
    data.SetPolys(cells)
    normals = vtk.vtkPolyDataNormals()
    normals.SetInputData(data)
    normals.SplittingOff()
    normals.ConsistencyOff()
    normals.Update()
    return normals.GetOutput()


def mesh_of(model: Node) -> Mesh:
    """Return a model's triangles, in its own RAS coordinates."""
    data = model.GetPolyData()
    corners = vtk_to_numpy(data.GetPolys().GetConnectivityArray())
    return Mesh(vtk_to_numpy(data.GetPoints().GetData()).copy(), corners.reshape(-1, 3).astype(np.int32))
